# @package _global_
preset: preview
