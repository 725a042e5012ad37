# The defaults of `splat train`. --help shows the comment after each key, and the examples below.
# Types and ranges are in splat/config/training.py.
#   splat train
#   splat train data=garden preset=preview
#   splat train data=garden output=runs/garden steps=1e4 densify=mcmc optimizer.lr.means=1e-3
#   splat train data=garden capture=casual
#   splat train data=garden +experiment=handheld
#   splat train resume=runs/garden steps=2e4
#   splat train --config-name runs/garden/config.yaml seed=1
#   splat train --multirun data=garden primitive=3dgs,mip seed=0,1

defaults:
  - preset: auto
  - densify: error
  - geometry: radiance
  - capture: clean
  - _self_

data: null  # a scene's folder or zip file; without it, a generated demo scene
output: null  # the run folder; without it, a new one under outputs/
resume: null  # a run folder or checkpoint to continue, with its options except those given
model: null  # a COLMAP model or another file of poses, in place of the one that fits the photos
images: null  # the photos' folder, in place of the one that is found
discover: true  # looks beyond the usual places for the scene's parts, and reads its split
masks: auto  # auto, none, a folder of masks, or one mask for all photos
mask_mode: ignore  # what a mask's black pixels mean
invert_masks: false  # swaps black and white
mask_fixed: null  # masks what is fixed to the camera, such as a tripod; without it, on unless masks=none
depths: auto  # auto, none, or a folder of depth maps
depth_mode: metric  # relative takes monocular maps, whose scale and shift are unknown

steps: null  # replaces the preset's; every schedule scales with it
max_splats: null  # replaces the preset's
downscale: null  # replaces the preset's; divides the photos' size
test_every: null  # holds out every Nth photo, or none if 0; without it, the scene's own split, or else 8
device: auto  # auto, cpu, cuda or cuda:N
seed: 0  # of every random choice
batch: 1  # views per step and rank
checkpoint_seconds: 300  # of training between checkpoints
view: false  # serves the splats to a browser while they train

precision: full  # light holds a splat in two thirds of the memory
primitive: 3dgs  # how a splat is drawn
sh_degree: 3  # of view-dependent colour
camera: auto  # resamples the photos to another lens model
distortion: auto  # resamples the photos to another distortion
ray_distortion: none  # penalises spread along each ray
background: auto  # behind the splats: auto, random, black, white, or six hex digits
linear_light: false  # blends in linear light, and stores linear colours
coarse_to_fine: true  # starts on smaller photos, while there are few splats
free_space: true  # fades floaters between the cameras and the points that they observed
dropout: null  # share of the splats that each step leaves out; without it, from the number of photos

# When coarse_to_fine moves on to larger photos.
coarse:
  quarter_ends: 0.25  # share of the run after which no photo has a quarter of its size
  half_ends: 0.6  # and after which none has half
  pixels_per_splat: 0.6  # a size also ends once it has fewer pixels than this for each splat

densify:
  accum: null  # how densify=error reduces a splat's pixel errors

init:
  splats: null  # a splat file to start from, in the scene's coordinates
  scale: hash_knn  # how the first splats are sized
  count: null  # thins or tops up the first points to this many

# A line added here declares a new weight.
loss:
  ssim: 0.2  # weight of SSIM; L1 takes the rest
  ray_distortion: 0.01  # weight of ray_distortion, unless that is none
  depth: 0.4  # weight of the gap to the depth maps, if the scene has any
  sky: 0.1  # weight of the alpha before the sky, with sky=true
  median: 0  # weight of the gap between expected and median depth

optimizer:
  method: lean  # adam is plain Adam, which takes longer and twice the memory
  # Adam's first rates, for runs of up to 1,500 views. Longer runs take smaller steps. 0 freezes a parameter.
  lr:
    means: 0.002  # first rate of the positions, in camera radii
    scales: 0.065  # first rate of the log scales
    rotations: 0.012  # first rate of the quaternions
    opacity: 0.08  # first rate of the opacity logits
    color: 0.01  # first rate of the base colours
    sh: 0.0014  # first rate of the higher SH bands
  # Each rate falls geometrically over the run.
  decay:
    means: 0.11  # last rate over first
    scales: 0.45  # last rate over first
    rotations: 0.33  # last rate over first
    opacity: 1.0  # last rate over first
    color: 0.3  # last rate over first
    sh: 1.0  # last rate over first
  cooldown: 0.1  # last share of the run, in which all rates fall to 0
  fused: true  # steps without a gradient buffer where the views share a lens
  scale_agnostic: true  # moves splats by their own measure, and not by the scene's
  trust_region: false  # limits colour steps; needs linear_light

# The numbers of what is learned beside the splats. A block added here declares a new component's.
learned:
  # A region is a distractor where its conflict with the render, or its mismatch, passes a limit.
  distractors:
    threshold: 1.5  # both limits, in the photo's typical values
    tolerance: 0.01  # added to the conflict's, in colours from 0 to 1
    allowance: 0.7  # taken off the conflict, times the detail that the render lacks there
    glare: 0.2  # and so is this, times the squared brightness
    mismatch: 0.15  # added to the mismatch's, as a share of the render's contrast
    discount: 1.0  # first weight of a certain distractor's pixels
    decay: 0.002  # that weight from 30% of the run, over the first
  # A short run visits a photo some tens of times. The shared matrix has to cover a stop within the first few,
  # while the nodes, which could also paint what the splats should, go slowly.
  exposure:
    shared_rate: 0.03  # first rate of a photo's colour matrix
    node_rate: 0.003  # first rate of the nodes of its bilateral grid
    mixing: 0.2  # times those rates, for all but the three gains
    decay: 0.05  # last rate over first
    smoothness: 0.02  # weight of the differences between nodes
    held_out: 1.0  # share that a held-out photo takes of what its neighbours' grids predict
  vignetting:
    rate: 0.06  # first rate of the term in the squared radius, in stops
    shape_rate: 0.02  # first rate of the two higher terms
    decay: 0.05  # last rate over first
  # The pull holds the whole scene where the input, and so the held-out photos, have it.
  poses:
    move_rate: 0.0002  # first rate of a camera's position, in camera radii
    turn_rate: 0.001  # first rate of its rotation, in radians
    decay: 0.05  # last rate over first
    pull: 0.01  # towards the input's pose, per step at the first rate
    momentum: 0.5  # Adam's β1; a photo has few steps, so it must not lag by many
    held_out: 1.0  # share that a held-out photo takes of what its neighbours' corrections predict
  # Rates are of the pixels' movement, in frame sides.
  intrinsics:
    starts: 0.3  # progress at which it begins; splats that are still coarse would have it zoom in
    focal_rate: 0.0002  # first rate of the focal length
    center_rate: 0.0001  # first rate of the principal point
    distortion_rate: 0.00005  # first rate of the distortion
    decay: 0.02  # last rate over first
  # A rolling shutter's motion is in camera radii and radians per readout.
  readout:
    starts: 0.05  # progress at which it begins to learn
    rate: 0.001  # first rate of its duration, as a typical photo's motion
    decay: 0.02  # last rate over first
  shutter:
    move_rate: 0.0003  # first rate of a photo's own linear motion
    turn_rate: 0.008  # first rate of its angular motion
    decay: 0.03  # last rate over first
    pull: 0.001  # towards none, per step at the first rate
    momentum: 0.5  # Adam's β1; a photo has few steps, so it must not lag by many
    held_out: 1.0  # share that a held-out photo takes of what its neighbours' motions predict
