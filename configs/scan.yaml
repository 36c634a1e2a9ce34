# yaml-language-server: $schema=schema.json
# The branch-site test on every gene of a folder. Point `folder` and `tree` at your own files.
analysis: scan
folder: genes
tree: species.nwk
models: [A-null, A]
foreground: Human
se: none
