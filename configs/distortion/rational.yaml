# @package _global_
distortion: rational
