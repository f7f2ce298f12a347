# It runs the mmlabelcheck of your own environment, since a config needs the libraries that it names.
- id: mmlabelcheck
  name: mmlabelcheck
  description: Check the classes and heads of MMSegmentation and MMDetection configs.
  entry: mmlabelcheck check --config-only --with-children
  language: system
  files: (^|/)configs/.*\.py$
  require_serial: true
