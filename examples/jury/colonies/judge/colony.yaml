culture: {temperature: 0, max_tokens: 50}
