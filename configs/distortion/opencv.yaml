# @package _global_
distortion: opencv
