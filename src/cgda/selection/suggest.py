"""Which images to label next: those that most reduce a ridge regression's variance where it is in doubt.

That is transductive experimental design (Yu, Bi and Tresp, 2006). Taking the most doubtful images themselves picks
oddities, which teach little about the rest.
"""

import torch
from torch import Tensor


def most_informative(points: Tensor, doubt: Tensor, labelled: Tensor, penalty: float, count: int) -> list[int]:
    """At most `count` rows of `points`, best first. `doubt` weighs each as a target, and `labelled` are known."""
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))  # ties must not follow file names
    points, doubt = points[order], doubt[order]
    covariance = torch.linalg.inv(labelled.T @ labelled + penalty * torch.eye(points.shape[1]))
    targets, moves = (points * doubt[:, None]).T @ points, points @ covariance  # a label moves the head along its row
    felt, chosen = moves @ targets, list[int]()
    for _ in range(min(count, len(points))):
        gains = (felt * moves).sum(1) / (1 + (moves * points).sum(1))
        gains[chosen] = -torch.inf
        chosen.append(best := int(gains.argmax()))
        move = moves[best].clone()
        shares = points @ move / (1 + points[best] @ move)  # Sherman and Morrison's update
        felt.addr_(shares, move @ targets, alpha=-1)
        moves.addr_(shares, move, alpha=-1)
    return order[chosen].tolist()
