# Drafted from a sample file. docs/own-datasets.md says how to go on from here.
format: curate/spec/1
name: posts
# title, homepage, licence and citation are shown with every release.
# Without a source, each ingest takes --from. Or give one of these:
# source: {repository: OWNER/NAME}
# source: {url: 'https://...', sha256: ...}
tables:
  rows:
    files: {patterns: [posts.csv]}
    columns:
      id: string
      text: string
      label: integer
    # A row's ID is a hash of its key, so whoever guesses a key can confirm it.
    key: [id]
    # The text that a model is given, and that a scan looks for.
    input: text
    # Scores are given for each value of this column.
    # group: COLUMN
    # These lie unencrypted, for rules and --where. List nothing about a person.
    catalog:
      - label
    # Each rule says which rows are toxic. The first is the default.
    rules:
      label: "label = 1"
