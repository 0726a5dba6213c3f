genome: hg19.fa
factors: [CTCF] # shipped models, or [all]
models: [] # model files
results: results
parts: 16 # jobs of one core each
options: [--bin, 10] # any other options of tfbs-scan, word by word
