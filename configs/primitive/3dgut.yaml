# @package _global_
primitive: 3dgut
