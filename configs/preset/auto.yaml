# @package _global_
preset: auto
