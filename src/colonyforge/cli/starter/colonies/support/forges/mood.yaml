name: mood
description: Say how the writer of a message feels.
input:
  type: object
  required: [text]
  properties:
    text: {type: string, description: The message.}
output:
  type: object
  required: [mood]
  properties:
    mood: {enum: [pleased, neutral, angry]}
persistent: You judge the mood of customers' messages.
prompt: |
  Message: {{ text }}

  Is the writer pleased, neutral or angry?
