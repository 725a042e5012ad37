# @package _global_
distortion: thin_prism
