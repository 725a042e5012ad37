# @package _global_
preset: best
