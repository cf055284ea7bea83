description: Decide a case on which the jurors did not agree.
input: {type: object}
output:
  type: object
  required: [opinion]
  properties:
    opinion: {enum: [positive, negative]}
persistent: You judge product reviews.
prompt: |
  Two quick checks said {{ evidence.by_words }} and {{ evidence.by_likeness }}. Read it yourself.

  Review: {{ evidence.case.review }}

  Is the review positive or negative?
