"""What plots are made of, and what they are padded with, as sentences to compare a text with.

Being central to a text favours scenery and small talk, of which there is a lot. What moves a plot
is rare, but of a few known kinds.
"""

_EVENTS = """
    was poor
    squandered money
    owed money
    became rich
    lost everything
    lost a job
    was the only hope of others
    wrote a letter making a promise
    was not heard from for years
    was sent to another country
    decided to go on a journey
    fled from the enemy
    invaded the town
    came to stay
    was forbidden to leave
    kept others prisoner
    wanted something from a woman
    made a threat
    refused
    plotted against someone
    yielded to persuasion
    made a sacrifice
    stole something
    told a lie
    was accused of a crime
    was arrested and punished
    was betrayed
    was treated with contempt
    avoided someone
    did not want to be recognized
    quarrelled
    took revenge
    was attacked and hurt
    killed someone
    fell ill
    was cut off by a disaster
    shared food with the hungry
    gave money to a poor man
    taught someone
    saved someone
    found something unexpected
    discovered the truth
    turned out to be a relative
    recognized someone
    confessed
    admitted being wrong
    was forgiven
    fell in love
    proposed marriage
    got married
    gave birth
    won
    made an important decision
    died
"""
EVENTS = tuple(line.strip() for line in _EVENTS.strip().splitlines())

PADDING = (
    "turned pale, with wide eyes",
    "smiled, nodded and looked at them",
    "sighed and frowned",
    "seemed surprised and worried",
    "talked and laughed over the food and drink",
    "wore a long coat, a hat and gloves",
    "was tall and thin, with grey hair and a beard",
    "stood up and walked across the room",
    "sat by the fire, smoking a pipe",
    "opened the door and went upstairs",
    "said nothing, and there was a silence",
    "said good morning and thank you",
    "watched the grey sky, the snow and the trees",
    "saw the sun shine on the calm sea",
    "heard a noise in the dark",
)
