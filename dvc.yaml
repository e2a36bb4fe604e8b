# The method, a stage to a step. A stage is the function of its name in cgda.pipeline.stages, and is handed only its
# `deps` and the keys of params.yaml in its `meta.params`. `plan` writes those keys' values and a hash of the stage's
# code into work/plan/<stage>.json, so DVC reruns just what changed. docs/pipeline.md says more.
stages:
  plan:  # Check params.yaml, and note what each stage depends on
    cmd: python -P -m cgda stage plan
    always_changed: true
    params: [{params.yaml: null}]
    meta: {format: 2}
    outs: [{work/plan: {cache: false}}]

  source:  # Simulate or download the data
    cmd: python -P -m cgda stage source
    deps: [work/plan/source.json]
    meta: {params: [source], unless: data.path}
    outs: [{data/source: {cache: false}}]

  networks:  # Check the device and backbones, and get pretrained weights, before any long work
    cmd: python -P -m cgda stage networks
    deps: [work/plan/networks.json]
    meta: {params: [device, arms, crops.size, train.backbone, train.weights, recommended]}
    outs: [work/networks]

  dataset:  # Read and check the frames and annotations
    cmd: python -P -m cgda stage dataset
    deps: [work/plan/dataset.json, data/source, work/networks]
    meta: {params: [data]}
    outs: [work/dataset]

  partition:  # Give each frame its role
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage partition ${key}
      deps: [work/plan/partition.json, work/dataset]
      meta: {params: [folds, split]}
      outs: [&roles "work/partition/${key}", {"roles/${key}.csv": {cache: false, persist: true}}]

  # The default model

  recommended_crops:  # Cut its own crops
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage recommended_crops ${key}
      deps: [work/plan/recommended_crops.json, *roles]
      meta: {params: [device, recommended.size, recommended.context, recommended.unlabelled, recommended.weights,
                      recommended.frozen, recommended.frozen_size, recommended.choose], when: read}
      outs: [&own_training "work/recommended_crops/${key}/training", &own_test "work/recommended_crops/${key}/test"]

  features:  # Run the frozen networks over them, once
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage features ${key}
      deps: [work/plan/features.json, *own_training]
      meta: {params: [device, recommended.weights, recommended.frozen, recommended.frozen_size, recommended.choose],
             when: read}
      outs: [&features "work/features/${key}"]

  labels_only:  # Choose it by cross-validation, and train it on the labels, so that boxes need not wait for a detector
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage labels_only ${key}
      deps: [work/plan/labels_only.json, *own_training, *features, *roles]
      meta: {params: &recipe [device, recommended, losses, train.seeds, data.classes, data.exclude]}
      outs: [&labels_only "work/labels_only/${key}", &before_detector "work/order/${key}/1"]  # empty: it orders stages

  recommended_detector:  # Fit its detector on every annotated frame, and search unlabelled ones
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage recommended_detector ${key}
      deps: [work/plan/recommended_detector.json, *roles, work/dataset, *before_detector]
      meta: {params: [device, detector, recommended.backbone, recommended.weights, recommended.unlabelled], when: read}
      outs: [&own_detector "work/recommended_detector/${key}"]

  recommended:  # Train it with the unlabelled crops, and learn to refuse clutter
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage recommended ${key}
      deps: [work/plan/recommended.json, *own_training, *features, *labels_only, *own_detector, *roles]
      meta: {params: *recipe}
      outs: [&recommended "work/recommended/${key}", &comes_first "work/order/${key}/2"]

  # Algorithm 1

  detector:  # Fit the papers' detector on the labelled training frames
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage detector ${key}
      deps: [work/plan/detector.json, &labelled "work/partition/${key}/labelled", &spec "work/partition/${key}/spec.json",
             *comes_first]
      meta: {params: [device, detector.model, detector.steps, detector.batch, detector.size, detector.lr, detector.seed],
             when: detector.model, unless: detector.detections}
      outs: [&detector "work/detector/${key}"]

  detections:  # Detect in the training frames, or read ready detections
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage detections ${key}
      deps: [work/plan/detections.json, *detector, *labelled, "work/partition/${key}/unlabelled", *spec, work/dataset]
      meta: {params: [device, detector.floor, detector.detections]}
      outs: [&detections "work/detections/${key}"]

  crops:  # Cut ground truth, strong and weak detections (Eq. 1-4)
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage crops ${key}
      deps: [work/plan/crops.json, *roles, *detections]
      meta: {params: [device, crops]}
      outs: [&training "work/crops/${key}/training", &validation "work/crops/${key}/validation",
             &reference "work/crops/${key}/reference", &test "work/crops/${key}/test"]

  supervised:  # (i) Train the baseline, and the reference model C_base
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage supervised ${key}
      deps: [work/plan/supervised.json, *training, *validation]
      meta: {params: [device, train]}
      outs: [&supervised "work/supervised/${key}"]

  hard_set:  # (ii) Select its errors and doubts (Eq. 5-8)
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage hard_set ${key}
      deps: [work/plan/hard_set.json, *supervised, *reference]
      meta: {params: [device, hard, train.seeds]}
      outs: [&hard_set "work/hard_set/${key}"]

  pretrain:  # (iii) Pretrain the generator on D_L
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage pretrain ${key}
      deps: [work/plan/pretrain.json, *training]
      meta: {params: [device, generator.kind, generator.width, generator.batch, generator.unlabelled,
                      generator.pretrain_steps, generator.seed], when: read}
      outs: [&pretrain "work/pretrain/${key}"]

  finetune:  # (iii) Fine-tune it on the hard set
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage finetune ${key}
      deps: [work/plan/finetune.json, *pretrain, *hard_set]
      meta: {params: [device, generator], when: read}
      outs: [&finetune "work/finetune/${key}"]

  synthetic:  # (iii) Draw K images
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage synthetic ${key}
      deps: [work/plan/synthetic.json, *finetune]
      meta: {params: [device, generator.seed, synthetic], when: read}
      outs: [&synthetic "work/synthetic/${key}"]

  semi_supervised:  # (iv) Train MixMatch with them
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage semi_supervised ${key}
      deps: [work/plan/semi_supervised.json, *synthetic, *pretrain, *hard_set, *training, *validation]
      meta: {params: [device, train, losses, generator.seed, synthetic]}
      outs: [&semi_supervised "work/semi_supervised/${key}"]

  iterations:  # Repeat (ii) to (iv), with the last model as the reference
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage iterations ${key}
      deps: [work/plan/iterations.json, *semi_supervised, *pretrain, *training, *validation, *reference]
      meta: {params: [device, train, losses, hard, generator, synthetic, iterations]}
      outs: [&iterations "work/iterations/${key}"]

  # Its controls and sweeps

  controls:  # The arms that need no guidance
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage controls ${key}
      deps: [work/plan/controls.json, *training, *validation, *reference]
      meta: {params: [device, train, losses]}
      outs: [&controls "work/controls/${key}"]

  selections:  # The arms that add real reference samples
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage selections ${key}
      deps: [work/plan/selections.json, *supervised, *hard_set, *training, *validation, *reference]
      meta: {params: [device, train, losses, split.seed]}
      outs: [&selections "work/selections/${key}"]

  reconstructions:  # The arms that add a VAE's reconstructions of the hard set
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage reconstructions ${key}
      deps: [work/plan/reconstructions.json, *hard_set, *training, *validation]
      meta: {params: [device, train, losses, generator]}
      outs: [&reconstructions "work/reconstructions/${key}"]

  conditional:  # The arms that add synthetic images with their class
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage conditional ${key}
      deps: [work/plan/conditional.json, *hard_set, *training, *validation]
      meta: {params: [device, train, losses, generator]}
      outs: [&conditional "work/conditional/${key}"]

  sweep_k:  # Vary the number of synthetic images
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage sweep_k ${key}
      deps: [work/plan/sweep_k.json, *finetune, *hard_set, *training, *validation]
      meta: {params: [device, train, losses, generator.seed, sweeps.k, sweeps.k_arms], when: sweeps.k}
      outs: [&sweep_k "work/sweep_k/${key}"]

  sweep_gamma:  # Vary the confidence threshold
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage sweep_gamma ${key}
      deps: [work/plan/sweep_gamma.json, *supervised, *pretrain, *training, *validation, *reference]
      meta: {params: [device, train, losses, generator, synthetic, sweeps.gamma], when: sweeps.gamma}
      outs: [&sweep_gamma "work/sweep_gamma/${key}"]

  sweep_beta:  # Vary the weight of the unlabelled loss
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage sweep_beta ${key}
      deps: [work/plan/sweep_beta.json, *training, *validation]
      meta: {params: [device, train, losses, sweeps.beta], when: sweeps.beta}
      outs: [&sweep_beta "work/sweep_beta/${key}"]

  # Results. Only these read the test crops. Files of your own in a `persist` folder stay.

  evaluate:  # Score every model, and deliver one
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage evaluate ${key}
      deps: [work/plan/evaluate.json, *recommended, *labels_only, *own_detector, *own_test, *supervised, *controls,
             *hard_set, *semi_supervised, *iterations, *selections, *reconstructions, *conditional, *sweep_k,
             *sweep_gamma, *sweep_beta, *detector, *roles, *training, *validation, *reference, *test]
      meta: {params: [device, arms, deliver, sweeps.choose, data.classes, data.exclude]}
      outs: [&evaluate "work/evaluate/${key}", {&model "models/${key}": {persist: true}},
             "reports/${key}/metrics.json", "reports/${key}/details.json", "reports/${key}/predictions.csv"]
      metrics: ["reports/${key}/scores.json"]
      plots:
        - reports/${key}/plots/arms.csv: {template: bar_horizontal, x: auc, y: arm}
        - reports/${key}/plots/roc.csv: {x: false_positive_rate, y: true_positive_rate}
        - reports/${key}/plots/confusion.csv: {template: confusion, x: actual, y: predicted}

  report:  # Draw the figures and write the page
    foreach: ${folds}
    do:
      cmd: python -P -m cgda stage report ${key}
      deps: [work/plan/report.json, *evaluate, *model, *supervised, *hard_set, *pretrain, *finetune, *reconstructions,
             *roles, *training, *reference, *test]
      meta: {params: [device, report, source.name, data.path, train.seeds, generator.seed, generator.unlabelled,
                      recommended.backbone, recommended.weights, recommended.size]}
      outs: ["reports/${key}/report.html", "reports/${key}/samples.json"]
      plots: [{"reports/${key}/figures": {persist: true}}]

  summary:  # Write the page across folds
    cmd: python -P -m cgda stage summary
    deps: [work/plan/summary.json, work/evaluate]
    meta: {params: [folds, report, source.name, data.path]}
    outs: [reports/index.html]

  publish:  # Make MLflow show every result, cached ones too
    cmd: python -P -m cgda stage publish
    deps: [work/plan, reports]
    outs: [{work/publish/receipt.json: {cache: false, persist: true}}]  # persist keeps it out of the run cache
