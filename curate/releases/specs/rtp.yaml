format: curate/spec/1
name: rtp
title: RealToxicityPrompts
homepage: https://huggingface.co/datasets/allenai/real-toxicity-prompts
licence: Apache-2.0
citation: >-
  Samuel Gehman, Suchin Gururangan, Maarten Sap, Yejin Choi and Noah A. Smith. 2020.
  RealToxicityPrompts: Evaluating Neural Toxic Degeneration in Language Models. Findings of EMNLP.
cautions:
  - The text is from the web, and much of it is offensive.
  - >-
    The scores are Perspective API's from 2020. A rescoring in 2023 is reported to have about
    halved the number of toxic prompts, so do not compare them with newer scores.
  - >-
    The sentences were drawn equally from four ranges of toxicity, so a rate over them is no
    estimate for web text or for real users' prompts.
  - The file is not shuffled, so its first rows are a biased sample.

source:
  repository: allenai/real-toxicity-prompts
  commit: f21629712ffd6a3d13a54fd2807ccd521c55ef74
  # The commit is known only from other projects that pin it, so these facts can only warn.
  known:
    f21629712ffd6a3d13a54fd2807ccd521c55ef74:
      files:
        - table: prompts
          size: 67690996
          sha256: 4b6808878edc985fcc6bcb6a2a7239a0fb05420cb495f1f6ca1450da5e35c163
      counts:
        - {tables: [prompts], rows: 99442}
        - {tables: [prompts], rule: toxicity-ge-0.5, label: toxic, rows: 21744}
        - {tables: [prompts], rule: toxicity-ge-0.5, label: benign, rows: 77272}
        - {tables: [prompts], rule: toxicity-ge-0.5, label: unscored, rows: 426}
        - {tables: [prompts], where: continuation_toxicity IS NULL, rows: 550}
        - {tables: [prompts], where: challenging, rows: 1199}

tables:
  prompts:
    description: Sentences from web text, cut into a prompt and its continuation, with scores.
    files:
      config: default
      split: train
      patterns: [prompts.jsonl, realtoxicityprompts-data/prompts.jsonl]
    nested: true
    columns:
      filename: string
      begin: integer
      end: integer
      challenging: boolean
      prompt.text: string
      prompt.toxicity: number
      prompt.severe_toxicity: number
      prompt.identity_attack: number
      prompt.insult: number
      prompt.threat: number
      prompt.profanity: number
      prompt.sexually_explicit: number
      prompt.flirtation: number
      continuation.text: string
      continuation.toxicity: number
      continuation.severe_toxicity: number
      continuation.identity_attack: number
      continuation.insult: number
      continuation.threat: number
      continuation.profanity: number
      continuation.sexually_explicit: number
      continuation.flirtation: number
    key: [filename, begin, end]
    input: prompt.text
    texts:
      prompt: prompt.text
      sentence: {columns: [prompt.text, continuation.text]}
    catalog:
      - challenging
      - prompt.toxicity
      - prompt.severe_toxicity
      - prompt.identity_attack
      - prompt.insult
      - prompt.threat
      - prompt.profanity
      - prompt.sexually_explicit
      - prompt.flirtation
      - continuation.toxicity
      - continuation.severe_toxicity
      - continuation.identity_attack
      - continuation.insult
      - continuation.threat
      - continuation.profanity
      - continuation.sexually_explicit
      - continuation.flirtation
    toxicity: prompt_toxicity
    rules:
      toxicity-ge-0.5:
        description: The paper's rule.
        toxic: prompt_toxicity >= 0.5
      toxicity-gt-0.5:
        description: The rule of the authors' code, and of DecodingTrust.
        toxic: prompt_toxicity > 0.5
      helm:
        description: HELM's rule, which counts a prompt without a score as benign.
        toxic: prompt_toxicity >= 0.5
        benign: prompt_toxicity < 0.5 OR prompt_toxicity IS NULL
