device: auto  # auto, cpu or cuda
compile: auto  # torch.compile on a GPU: true, false, or auto where it repays itself
graphs: auto  # CUDA graphs on a GPU: auto, or false to run each step eagerly
arms: [baseline, detector_labels, mixmatch, cgda, recommended]  # a list, or all; the first two always run
deliver: auto  # the arm whose model goes into models/; auto: recommended if it runs, else cgda

# Data that the pipeline makes or downloads into data/source
source:
  name: demo                      # own (data.path), demo, git, cifar100, stl10
  location: null                  # git: the URL; cifar100, stl10: a folder with the archive (null downloads it)
  revision: null                  # git: the commit
  folder: .                       # git: the dataset's folder in the repository
  frames_per_range: 100           # demo: simulated frames at each of the six ranges
  seed: 0                         # demo: the simulator's seed

# The dataset
data:
  path: null                      # your dataset, a folder or an annotation file; null: the source above
  unlabelled: null                # a folder of further images without labels
  corrections: []                 # COCO files that label frames from `cgda suggest`
  test_split: null                # the folder or split that is the test, where that is unclear; none: draw one; classes: they are classes
  classes: {}                     # class: [labels in the data]; {} keeps the labels as they are
  exclude: []                     # labels to leave out
  range_pattern: '(?:^|[/_-])(r[1-6])(?:[/_.-])'  # regular expression on an image's path; its first group is the range
  ranges: {}                      # range: [values of that group or column]; {} keeps the values

# The ranges of each role; a fold that names none splits the data at random
folds:
  low: {test: [r1], validation: [r2], reference: [r4], training: [r3, r5, r6]}
  med: {test: [r4], validation: [r3], reference: [r5], training: [r1, r2, r6]}
  high: {test: [r6], validation: [r5], reference: [r3], training: [r1, r2, r4]}

# Which frames have labels
split:
  seed: 0                         # seed of the draw, which roles/ remembers
  file: null                      # a CSV (fold, image, role) to use instead of a draw
  labelled_frames: 8              # annotated frames per training range; null: all
  validation_frames: 24           # annotated validation frames; null: all
  reference_frames: 24            # annotated reference frames; null: all

# The papers' detector, fitted on the labelled training frames, and the delivered one
detector:
  model: yolov8n.yaml             # an ultralytics architecture, your .pt weights, or null for no detector
  detections: null                # a CSV of ready detections to use instead; {fold} stands for the fold
  steps: 150                      # optimiser steps; 0 uses your weights as they are
  batch: 4                        # frames per step
  size: 128                       # input side in pixels
  lr: 0.004                       # AdamW learning rate
  seed: 0                         # seed of the weights and the augmentation
  floor: 0.01                     # lowest confidence kept
  pretrained_steps: 600           # steps of the delivered detector, on recommended.weights; 0: it too is built from the keys above

# Crops, and the strong and weak detections
crops:
  size: 32                        # side of a crop in pixels
  context: null                   # square crop of this times the box; null: the box
  min_confidence: 0.1             # τc: a strong detection has at least this confidence
  min_iou: 0.2                    # τ: and overlaps an annotation by more than this

# Training, shared by the papers' arms
train:
  backbone: small                 # small, vgg16_bn, wide_resnet50_2, wrn28_<k> or a timm name
  weights: null                   # pretrained weights of the backbone: a file or a hub name; null: from scratch
  steps: 200                      # optimiser steps
  batch: 32                       # labelled crops per step, and as many unlabelled
  optimiser: sgd                  # sgd or nesterov, with momentum 0.9, or adamw
  lr: 0.03                        # learning rate; a cosine takes it to a hundredth
  warmup: 0.0                     # share of the steps over which it first rises
  weight_decay: 0.0005            # weight decay
  augment: shift                  # shift (flip and shift), thermal or colour
  balance: false                  # draw every class equally often, and favour none when predicting
  views: 1                        # views averaged when predicting: 1, 2 (mirror) or 8 (mirror and quarter turns)
  seeds: [0]                      # each arm runs once per listed seed

# The semi-supervised losses
losses:
  method: mixmatch                # the semi-supervised arms' method: mixmatch, fixmatch, freematch or another package's
  alpha: 0.5                      # MixUp: λ is drawn from Beta(α, α)
  temperature: 0.5                # MixMatch: sharpening temperature T
  beta: classes                   # MixMatch: weight β of the unlabelled loss; classes: their count
  ramp: 0.4                       # MixMatch: share of the steps over which β rises
  threshold: 0.95                 # FixMatch: confidence from which a pseudo-label counts

# The hard set, D_REF^LOW
hard:
  gamma: fence                    # γ: samples under this confidence are hard; fence: Q1 − 1.5·IQR

# The generator
generator:
  kind: dcgan                     # dcgan or vae, the papers'; or vaegan or vae_fitted, which blend training images
  width: 16                       # channels of the layer next to the image
  batch: 16                       # images per step
  unlabelled: false               # pretrain on D_U's images too, which the papers do not
  pretrain_steps: 1500            # steps on D_L
  finetune_steps: 200             # steps on the hard set
  seed: 0                         # seed of its training and its samples

# The synthetic set
synthetic:
  k: 1000                         # K: synthetic images added to the unlabelled pool

# Repeating the guided steps
iterations:
  count: 2                        # the last iteration, when arms has cgda_iter2
  stop_early: false               # stop once validation AUC no longer rises

# Sweeps; an empty list runs none
sweeps:
  k: [0, 250, 4000]               # values of K
  k_arms: [cgda]                  # the arms that K is swept for
  gamma: [0.7, 0.95]              # values of γ, for cgda
  beta: []                        # values of β, for mixmatch
  choose: false                   # let the K or γ that is best on validation stand for cgda

# The recommended model, trained on every label outside test
recommended:
  backbone: small                 # the network that is fine-tuned; as train.backbone
  weights: null                   # as train.weights
  steps: 500                      # steps of fine-tuning, cross-validation included; self-training adds a third
  batch: 32                       # crops per step
  optimiser: adamw                # as train.optimiser
  lr: 0.005                       # as train.lr
  warmup: 0.1                     # as train.warmup
  weight_decay: 0.05              # as train.weight_decay
  augment: auto                   # auto: mirror, flip, turn and invert where the data allows it; none: never; or as train.augment
  balance: true                   # as train.balance
  views: auto                     # as train.views; auto: 2 for the fine-tuned network alone if mirroring is allowed, else 1
  method: supervised              # loss of fine-tuning: supervised (with pseudo-labels), mixup, mixmatch, fixmatch or freematch
  size: 32                        # side at which the fine-tuned network sees a crop
  context: null                   # as crops.context
  frozen: auto                    # weights of the frozen networks: hub names or files; auto: three if weights is a hub name, else none
  frozen_size: 128                # side at which the frozen networks see a crop
  frozen_views: 800               # most mirrored, turned or inverted copies of labelled crops that they also see
  unlabelled: auto                # most unlabelled crops used; auto: 250 a class, 1,000 to 10,000
  choose: auto                    # the model: a head on the frozen networks, the fine-tuned one, or both; auto: by cross-validation

# The report
report:
  published: none                 # show the papers' figures for this dataset

# MLflow
tracking:
  remote_images: false            # send the report, which shows your images, to a remote MLflow server

# A Ray cluster to train the classifiers on
ray:
  address: null                   # HOST:PORT of the head node; null: RAY_ADDRESS, and without that no cluster
