"""What every update fits on images that it did not train on: temperatures and the novelty cut."""

import torch
import torch.nn.functional as F
from torch import Tensor

from evenhand.core import State
from evenhand.data.examples import Examples
from evenhand.engine import Engine
from evenhand.parts.cross_validation import Estimate, HeldOut
from evenhand.parts.nearest_mean import COSINE_SCALE, NearestMean
from evenhand.parts.novelty import Distances, Novelty, by_lead
from evenhand.parts.temperature import ReadoutTemperatures, fit_temperature


@torch.no_grad()
def calibrate(state: State, engine: Engine, reject_rate: float, temperatures: bool = True) -> None:
    """`reject_rate` is the share of those images that the cut turns away."""
    estimate = state.statistics.get_module(Estimate)
    if estimate:
        estimate.answers = estimate.answers[:0]
    if estimate and estimate.held_out:
        _by_cross_validation(state, estimate, estimate.held_out, reject_rate)
    elif len(state.held_back):
        _by_held_back(state, engine, reject_rate, temperatures)
    elif (kept := state.memory + state.images["features only"]).features is not None:
        state.model.attach(Distances(state.model, kept).without_cut())


def uncalibrate(state: State) -> None:
    for network in state.networks.values():
        network.remove(Novelty)
        network.remove(ReadoutTemperatures)


def _by_cross_validation(state: State, estimate: Estimate, held: HeldOut, rate: float) -> None:
    network, device, images = state.model, state.model.mean.device, held.sample[held.rows]
    assert images.features is not None
    network.attach(Distances(network, held.sample, held.discriminant).by_held_out(held, rate))
    features, raw = images.features.to(device).float(), {"cnn": held.logits}
    if nearest := network.get(NearestMean):
        raw[nearest.kind] = _by_nearest_mean(held, nearest.means.shape[1])
    corrected = {
        name: network.corrected(each.to(device), features, name).cpu() for name, each in raw.items()
    }
    answers = _fit_temperatures(state, corrected, held.labels)["cnn"].argmax(dim=1)
    bursts = held.bursts[held.rows]
    estimate.answers = torch.column_stack(
        [held.labels, answers, images.ids, bursts.bincount()[bursts]]
    )


def _by_nearest_mean(held: HeldOut, width: int) -> Tensor:
    assert held.sample.features is not None
    units = held.sample.features[:, :width].to(torch.float32, copy=True)
    F.normalize(units, out=units)
    classes = torch.zeros(held.logits.shape[1], width).index_add_(0, held.sample.labels, units)
    numbers, which = held.bursts[held.rows].unique(return_inverse=True)
    members = torch.isin(held.bursts, numbers)
    bursts = torch.zeros(len(numbers), width)
    bursts.index_add_(0, torch.searchsorted(numbers, held.bursts[members]), units[members])
    asked, rest = units[held.rows], classes[held.labels] - bursts[which]
    own = F.cosine_similarity(asked, rest)[:, None]
    return COSINE_SCALE * (asked @ F.normalize(classes).T).scatter_(1, held.labels[:, None], own)


def _by_held_back(state: State, engine: Engine, rate: float, temperatures: bool) -> None:
    network, features = state.model, engine.features(state, state.held_back)
    scores = {name: network.scores(features, name).cpu() for name in network.readouts}
    if temperatures:
        scores = _fit_temperatures(state, scores, state.held_back.labels)
    known = Examples.join(
        [
            Examples(each.labels, each.ids, features=engine.features(state, each).cpu())
            for each in (state.memory, state.images["features only"])
            if len(each)
        ]
    )
    if len(known):
        network.attach(Distances(network, known).by_unseen(features.cpu(), rate))
    else:
        network.attach(by_lead(network, features.cpu(), scores[state.readout], rate))


def _fit_temperatures(state: State, scores: dict[str, Tensor], labels: Tensor) -> dict[str, Tensor]:
    """Returns the scores under them."""
    fitted = {name: fit_temperature(each, labels).temperature for name, each in scores.items()}
    module = state.model.attach(ReadoutTemperatures(0, list(fitted)))
    module.temperatures.copy_(torch.tensor(list(fitted.values())))
    return {name: each / fitted[name] for name, each in scores.items()}
