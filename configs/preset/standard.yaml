# @package _global_
preset: standard
