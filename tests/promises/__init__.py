"""What holds for every reducer: the promises, hard input and invariances."""
