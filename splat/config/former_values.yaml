# What a key was before runs stored it. A stored run that lacks a key takes it from here, never from configs/.
# Change nothing. A new option adds the value under which runs behave as they did without it. A weight of `loss`
# or a number of `learned` is 0 without an entry, so one that has a switch of its own adds its first default.
options:
  data: null
  output: null
  resume: null
  model: null
  images: null
  discover: false
  masks: auto
  mask_mode: ignore
  invert_masks: false
  mask_fixed: false
  depths: none
  depth_mode: metric
  preset: auto
  steps: null
  max_splats: null
  downscale: null
  test_every: 8
  device: auto
  seed: 0
  batch: 1
  precision: full
  geometry: radiance
  capture: clean
  primitive: 3dgs
  sh_degree: 3
  camera: auto
  distortion: auto
  ray_distortion: none
  background: black
  linear_light: false
  distractors: false
  exposure: false
  vignetting: false
  refine_poses: false
  refine_intrinsics: false
  rolling_shutter: false
  coarse_to_fine: true
  free_space: true
  sky: false
  dropout: 0
  view: false
  checkpoint_seconds: 300
  budget:
    views: null
    max_splats: null
    pixels: null
    views_per_photo: 50
    pixels_per_splat: 200
    cpu: {min_views: 2000, max_views: 5000, min_splats: 50000, max_splats: 200000, pixels: 600000}
    cuda: {min_views: 5000, max_views: 100000, min_splats: 200000, max_splats: 10000000, pixels: 2100000}
  coarse: {quarter_ends: 0.25, half_ends: 0.5, pixels_per_splat: 1.3}
  densify: {strategy: error, accum: null}
  init: {splats: null, scale: hash_knn, count: null}
  loss: {ssim: 0.2, opacity: 0.01, scale: 0.01, ray_distortion: 0.01, depth: 0.4, median: 0, sky: 0.1}
  optimizer:
    method: adam
    lr: {means: 0.002, scales: 0.045, rotations: 0.012, opacity: 0.08, color: 0.01, sh: 0.001}
    decay:
      means: 0.075
      scales: 0.24444444444444444
      rotations: 0.3333333333333333
      opacity: 1.0
      color: 0.3
      sh: 1.0
    cooldown: 0
    fused: true
    scale_agnostic: true
    trust_region: false
  learned:
    distractors: {threshold: 1.5, tolerance: 0.01, allowance: 1.0, mismatch: 0.3, discount: 1.0, decay: 0.01}
    exposure: {shared_rate: 0.03, node_rate: 0.003, mixing: 0.2, decay: 0.05, smoothness: 0.02}
    vignetting: {rate: 0.06, shape_rate: 0.02, decay: 0.05}
    poses: {move_rate: 0.0002, turn_rate: 0.001, decay: 0.05, pull: 0.01, momentum: 0.9}

# What the choices of each group stood for.
preset:
  preview: {budget: {views: 1500, max_splats: 50000, pixels: 300000}}
  standard: {budget: {views: 7000, max_splats: 1000000, pixels: 2100000}}
  best: {budget: {views: 30000, max_splats: 3000000, pixels: 8300000}}
densify:
  error:
    densify:
      ends: 0.8
      growth_ends: 0.6
      growth_passes: 1000000000
      recycle: 0
      spread: 0.6
      long_scale: 0.55
      other_scale: 0.88
      opacity: 0.75
  mcmc:
    densify: {ends: 0.83, growth_ends: 0.6, growth_passes: 1000000000, noise: 100000}
  classic:
    densify:
      {ends: 0.5, gradient_threshold: 0.0002, small: 0.01, split_shrink: 1.6, reset_every: 0.1, reset_opacity: 0.01}
