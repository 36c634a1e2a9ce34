"""The sampler of dated trees."""
