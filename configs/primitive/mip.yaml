# @package _global_
primitive: mip
