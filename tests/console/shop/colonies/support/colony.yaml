description: Answers customers, and keeps the store room stocked.
culture: {temperature: 0.3}
