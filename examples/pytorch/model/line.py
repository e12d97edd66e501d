import torch


class Line(torch.nn.Linear):
    """A line through the origin, whose slope starts at zero."""

    def __init__(self):
        super().__init__(1, 1, bias=False)
        torch.nn.init.zeros_(self.weight)
