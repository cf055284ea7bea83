description: Rules on claims from the payment records. It uses no model.
limits: {concurrency: 8, queue: 200}
