# @package _global_
distortion: auto
