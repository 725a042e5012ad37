# @package _global_
primitive: 3dgs
