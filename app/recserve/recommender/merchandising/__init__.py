"""The rules that choose and place the items of a page: caps, pins, promotions, exploration and rotation."""
