# @package _global_
preset: auto  # chooses steps, max_splats and downscale
budget:
  views: null  # steps × total batch; without it, from the number of photos
  max_splats: null  # without it, from the photos' pixels
  pixels: null  # photos are downscaled by a whole factor, to at most this many
  views_per_photo: 50  # gives budget.views, within the bounds of budget.cpu or budget.cuda
  pixels_per_splat: 200  # of all photos; gives budget.max_splats, likewise
  cpu:
    min_views: 1_500  # the fewest that a capture gets
    max_views: 5_000  # the most
    min_splats: 50_000  # the fewest that a capture gets
    max_splats: 200_000  # the most
    pixels: 600_000  # stands in for budget.pixels
  cuda:
    min_views: 5_000  # the fewest that a capture gets
    max_views: 100_000  # the most
    min_splats: 200_000  # the fewest that a capture gets
    max_splats: 10_000_000  # the most
    pixels: 2_100_000  # stands in for budget.pixels
