# Colonies under one intent share its load. To hear from both jurors, give each its own intent.
intent_mapping:
  - intent: verdict
    colonies: [{name: clerk}]
  - intent: by_words
    colonies: [{name: words, forge: vote}]
  - intent: by_likeness
    colonies: [{name: likeness, forge: vote}]
  - intent: decide
    colonies: [{name: judge, evidence_requirements: [case, by_words, by_likeness]}]
