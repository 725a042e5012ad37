# @package _global_
distortion: none
