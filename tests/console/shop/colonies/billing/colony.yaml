description: Prices orders and moves money.
