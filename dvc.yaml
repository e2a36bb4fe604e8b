# The method, a stage to a step. Settings belong in params.yaml; docs/pipeline.md explains the outputs.
stages:
  plan:
    desc: Check params.yaml, hash the files that it names, and note each stage's arms and code
    cmd: python -P -m cgda stage plan
    always_changed: true
    outs:
      - work/plan/source.json: {cache: false}
      - work/plan/networks.json: {cache: false}
      - work/plan/dataset.json: {cache: false}
      - work/plan/partition.json: {cache: false}
      - work/plan/detector.json: {cache: false}
      - work/plan/detections.json: {cache: false}
      - work/plan/crops.json: {cache: false}
      - work/plan/supervised.json: {cache: false}
      - work/plan/controls.json: {cache: false}
      - work/plan/hard_set.json: {cache: false}
      - work/plan/selections.json: {cache: false}
      - work/plan/pretrain.json: {cache: false}
      - work/plan/finetune.json: {cache: false}
      - work/plan/synthetic.json: {cache: false}
      - work/plan/semi_supervised.json: {cache: false}
      - work/plan/reconstructions.json: {cache: false}
      - work/plan/conditional.json: {cache: false}
      - work/plan/iterations.json: {cache: false}
      - work/plan/sweep_k.json: {cache: false}
      - work/plan/sweep_gamma.json: {cache: false}
      - work/plan/sweep_beta.json: {cache: false}
      - work/plan/recommended_crops.json: {cache: false}
      - work/plan/recommended.json: {cache: false}
      - work/plan/evaluate.json: {cache: false}
      - work/plan/report.json: {cache: false}
      - work/plan/summary.json: {cache: false}
      - work/plan/publish.json: {cache: false}
      - work/files/dataset.json: {cache: false}
      - work/files/corrections.json: {cache: false}
      - work/files/split.json: {cache: false}
      - work/files/detector.json: {cache: false}
      - work/files/detections.json: {cache: false}
      - work/files/weights.json: {cache: false}
      - work/files/recommended_weights.json: {cache: false}

  source:
    desc: Simulate or download the data, unless data.path names your own
    cmd: python -P -m cgda stage source
    deps: [work/plan/source.json]
    params: [source]
    outs:
      - data/source: {cache: false}

  networks:
    desc: Check the device and backbones, and get pretrained weights, before any long work
    cmd: python -P -m cgda stage networks
    deps: [work/plan/networks.json, work/files/weights.json, work/files/recommended_weights.json]
    params: [device, train.backbone, train.weights, recommended.backbone, recommended.weights]
    outs: [work/networks]

  dataset:
    desc: Read and check the frames and annotations
    cmd: python -P -m cgda stage dataset
    deps: [work/plan/dataset.json, data/source, work/networks, work/files/dataset.json, work/files/corrections.json]
    params: [data]
    outs: [work/dataset]

  partition:
    foreach: ${folds}
    do:
      desc: Give each frame its role
      cmd: python -P -m cgda stage partition ${key}
      deps:
        - work/plan/partition.json
        - work/dataset
        - work/files/split.json
      params:
        - folds.${key}
        - split
      outs:
        - work/partition/${key}/labelled
        - work/partition/${key}/unlabelled
        - work/partition/${key}/validation
        - work/partition/${key}/reference
        - work/partition/${key}/test
        - work/partition/${key}/spec.json

  detector:
    foreach: ${folds}
    do:
      desc: Fit the detector on the labelled training frames
      cmd: python -P -m cgda stage detector ${key}
      deps:
        - work/plan/detector.json
        - work/partition/${key}/labelled
        - work/partition/${key}/spec.json
        - work/files/detector.json
      params: [device, detector.model, detector.steps, detector.batch, detector.size, detector.lr, detector.seed]
      outs:
        - work/detector/${key}

  detections:
    foreach: ${folds}
    do:
      desc: Detect in the training frames, or read ready detections
      cmd: python -P -m cgda stage detections ${key}
      deps:
        - work/plan/detections.json
        - work/detector/${key}
        - work/partition/${key}/labelled
        - work/partition/${key}/unlabelled
        - work/partition/${key}/spec.json
        - work/files/detections.json
      params: [device, detector.floor]
      outs:
        - work/detections/${key}

  crops:
    foreach: ${folds}
    do:
      desc: Cut ground truth, strong and weak detections (Eq. 1-4)
      cmd: python -P -m cgda stage crops ${key}
      deps:
        - work/plan/crops.json
        - work/detections/${key}
        - work/partition/${key}/labelled
        - work/partition/${key}/unlabelled
        - work/partition/${key}/validation
        - work/partition/${key}/reference
        - work/partition/${key}/test
        - work/partition/${key}/spec.json
      params: [device, crops]
      outs:
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/crops/${key}/reference
        - work/crops/${key}/test

  supervised:
    foreach: ${folds}
    do:
      desc: Train the baseline and the reference model
      cmd: python -P -m cgda stage supervised ${key}
      deps:
        - work/plan/supervised.json
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/files/weights.json
      params: [device, train]
      outs:
        - work/supervised/${key}

  controls:
    foreach: ${folds}
    do:
      desc: Train the arms that need no guidance
      cmd: python -P -m cgda stage controls ${key}
      deps:
        - work/plan/controls.json
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/crops/${key}/reference
        - work/files/weights.json
      params: [device, train, losses]
      outs:
        - work/controls/${key}

  hard_set:
    foreach: ${folds}
    do:
      desc: Select the reference model's errors and doubts (Eq. 5-8)
      cmd: python -P -m cgda stage hard_set ${key}
      deps:
        - work/plan/hard_set.json
        - work/supervised/${key}
        - work/crops/${key}/reference
      params: [device, hard]
      outs:
        - work/hard_set/${key}

  selections:
    foreach: ${folds}
    do:
      desc: Train the arms that add real reference samples
      cmd: python -P -m cgda stage selections ${key}
      deps:
        - work/plan/selections.json
        - work/supervised/${key}
        - work/hard_set/${key}
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/crops/${key}/reference
        - work/files/weights.json
      params: [device, train, losses, split.seed]
      outs:
        - work/selections/${key}

  pretrain:
    foreach: ${folds}
    do:
      desc: Pretrain the generator on D_L
      cmd: python -P -m cgda stage pretrain ${key}
      deps:
        - work/plan/pretrain.json
        - work/crops/${key}/training
      params: [device, generator.kind, generator.width, generator.batch, generator.pretrain_steps, generator.seed]
      outs:
        - work/pretrain/${key}

  finetune:
    foreach: ${folds}
    do:
      desc: Fine-tune it on the hard set
      cmd: python -P -m cgda stage finetune ${key}
      deps:
        - work/plan/finetune.json
        - work/pretrain/${key}
        - work/hard_set/${key}
      params: [device, generator]
      outs:
        - work/finetune/${key}

  synthetic:
    foreach: ${folds}
    do:
      desc: Draw K images
      cmd: python -P -m cgda stage synthetic ${key}
      deps:
        - work/plan/synthetic.json
        - work/pretrain/${key}
        - work/finetune/${key}
      params: [device, generator.seed, synthetic]
      outs:
        - work/synthetic/${key}

  semi_supervised:
    foreach: ${folds}
    do:
      desc: Train MixMatch with the synthetic images
      cmd: python -P -m cgda stage semi_supervised ${key}
      deps:
        - work/plan/semi_supervised.json
        - work/synthetic/${key}
        - work/hard_set/${key}
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/files/weights.json
      params: [device, train, losses]
      outs:
        - work/semi_supervised/${key}

  reconstructions:
    foreach: ${folds}
    do:
      desc: Train on a VAE's reconstructions of the hard set
      cmd: python -P -m cgda stage reconstructions ${key}
      deps:
        - work/plan/reconstructions.json
        - work/hard_set/${key}
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/files/weights.json
      params: [device, train, losses, generator]
      outs:
        - work/reconstructions/${key}

  conditional:
    foreach: ${folds}
    do:
      desc: Train on synthetic images that keep their class
      cmd: python -P -m cgda stage conditional ${key}
      deps:
        - work/plan/conditional.json
        - work/pretrain/${key}
        - work/finetune/${key}
        - work/hard_set/${key}
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/files/weights.json
      params: [device, train, generator.seed]
      outs:
        - work/conditional/${key}

  iterations:
    foreach: ${folds}
    do:
      desc: Repeat the guided steps with the last model as the reference
      cmd: python -P -m cgda stage iterations ${key}
      deps:
        - work/plan/iterations.json
        - work/semi_supervised/${key}
        - work/pretrain/${key}
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/crops/${key}/reference
        - work/files/weights.json
      params: [device, train, losses, hard, generator, synthetic, iterations]
      outs:
        - work/iterations/${key}

  sweep_k:
    foreach: ${folds}
    do:
      desc: Vary the number of synthetic images
      cmd: python -P -m cgda stage sweep_k ${key}
      deps:
        - work/plan/sweep_k.json
        - work/finetune/${key}
        - work/hard_set/${key}
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/files/weights.json
      params: [device, train, losses, generator.seed, sweeps.k, sweeps.k_arms]
      outs:
        - work/sweep_k/${key}

  sweep_gamma:
    foreach: ${folds}
    do:
      desc: Vary the confidence threshold
      cmd: python -P -m cgda stage sweep_gamma ${key}
      deps:
        - work/plan/sweep_gamma.json
        - work/supervised/${key}
        - work/pretrain/${key}
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/crops/${key}/reference
        - work/files/weights.json
      params: [device, train, losses, generator, synthetic, sweeps.gamma]
      outs:
        - work/sweep_gamma/${key}

  sweep_beta:
    foreach: ${folds}
    do:
      desc: Vary the weight of the unlabelled loss
      cmd: python -P -m cgda stage sweep_beta ${key}
      deps:
        - work/plan/sweep_beta.json
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/files/weights.json
      params: [device, train, losses, sweeps.beta]
      outs:
        - work/sweep_beta/${key}

  recommended_crops:
    foreach: ${folds}
    do:
      desc: Cut the recommended arm's own crops
      cmd: python -P -m cgda stage recommended_crops ${key}
      deps:
        - work/plan/recommended_crops.json
        - work/detections/${key}
        - work/partition/${key}/labelled
        - work/partition/${key}/unlabelled
        - work/partition/${key}/validation
        - work/partition/${key}/reference
        - work/partition/${key}/test
        - work/partition/${key}/spec.json
      params: [device, crops.min_confidence, crops.min_iou, recommended.size, recommended.context, recommended.method]
      outs:
        - work/recommended_crops/${key}/training
        - work/recommended_crops/${key}/validation
        - work/recommended_crops/${key}/reference
        - work/recommended_crops/${key}/test

  recommended:
    foreach: ${folds}
    do:
      desc: Train the recommended arm
      cmd: python -P -m cgda stage recommended ${key}
      deps:
        - work/plan/recommended.json
        - work/recommended_crops/${key}/training
        - work/recommended_crops/${key}/validation
        - work/recommended_crops/${key}/reference
        - work/files/recommended_weights.json
      params: [device, recommended, train.seeds]
      outs:
        - work/recommended/${key}

  evaluate:
    foreach: ${folds}
    do:
      desc: Score every model on the test crops, and deliver the best on validation
      cmd: python -P -m cgda stage evaluate ${key}
      deps:
        - work/plan/evaluate.json
        - work/supervised/${key}
        - work/controls/${key}
        - work/selections/${key}
        - work/semi_supervised/${key}
        - work/reconstructions/${key}
        - work/conditional/${key}
        - work/iterations/${key}
        - work/sweep_k/${key}
        - work/sweep_gamma/${key}
        - work/sweep_beta/${key}
        - work/recommended/${key}
        - work/detector/${key}
        - work/hard_set/${key}
        - work/partition/${key}/test
        - work/crops/${key}/training
        - work/crops/${key}/validation
        - work/crops/${key}/reference
        - work/crops/${key}/test
        - work/recommended_crops/${key}/test
      params: [device, sweeps.choose]
      outs:
        - work/evaluate/${key}
        - models/${key}
        - reports/${key}/details.json: {cache: false}
      metrics:
        - reports/${key}/metrics.json: {cache: false}
      plots:
        - reports/${key}/plots/arms.csv: {template: bar_horizontal, x: auc, y: arm}
        - reports/${key}/plots/roc.csv: {x: false_positive_rate, y: true_positive_rate}
        - reports/${key}/plots/confusion.csv: {template: confusion, x: actual, y: predicted}

  report:
    foreach: ${folds}
    do:
      desc: Draw the figures and write the page
      cmd: python -P -m cgda stage report ${key}
      deps:
        - work/plan/report.json
        - work/evaluate/${key}
        - models/${key}
        - work/supervised/${key}
        - work/hard_set/${key}
        - work/pretrain/${key}
        - work/finetune/${key}
        - work/reconstructions/${key}
        - work/partition/${key}/labelled
        - work/crops/${key}/training
        - work/crops/${key}/reference
        - work/crops/${key}/test
      params: [device, report, source.name, data.path, data.unlabelled, train.seeds, generator.seed]
      outs:
        - reports/${key}/report.html
        - reports/${key}/samples.json: {cache: false}
      plots:
        - reports/${key}/figures

  summary:
    desc: Write the page across folds
    cmd: python -P -m cgda stage summary
    deps: [work/plan/summary.json, work/evaluate]
    params: [folds, report, source.name, data.path]
    outs: [reports/index.html]

  publish:
    desc: Make MLflow show every result, cached ones too
    cmd: python -P -m cgda stage publish
    deps: [work/plan, work/files, reports]
    outs:
      - work/publish/receipt.json: {cache: false, persist: true}  # persist keeps it out of the run cache
