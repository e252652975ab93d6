"""As research code usually has it: a loader, transforms image by image, NCHW and eager fp32."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset, default_collate
from torchvision.transforms import v2

from contenders import CLASSES, RHO, TEMPERATURE, Contender, Workload
from evenhand.functional import perturbed_weights

AUGMENT = v2.Compose([v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()])


def augmented(examples: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
    return default_collate([(AUGMENT(image), label) for image, label in examples])


class Plain(Contender):
    def __init__(self, work: Workload) -> None:
        super().__init__(work)
        self.model = work.blank_state().model.to(work.device)
        self.normalise = v2.Normalize(self.model.preprocessing.mean, self.model.preprocessing.std)
        self.memory: list[TensorDataset] = []  # of each class

    def train(self, task: int, ito: bool = False) -> None:
        teacher = deepcopy(self.model).eval()
        student = (deepcopy(self.model) if ito else self.model).train()
        student.grow(CLASSES)
        optimiser = torch.optim.SGD(student.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)

        def loss_of(inputs: Tensor, labels: Tensor, soft: Tensor | None) -> Tensor:
            logits = student(inputs).logits
            loss = F.cross_entropy(logits, labels.to(self.work.device))
            if soft is not None:
                loss = loss + F.cross_entropy(logits[:, : task * CLASSES] / TEMPERATURE, soft)
            return loss

        data, options = sum(self.memory, self._dataset(task)), self.work.loader
        loader = DataLoader(data, self.work.batch, shuffle=True, collate_fn=augmented, **options)
        for images, labels in loader:
            inputs = self._inputs(images)
            with torch.no_grad():
                soft = (teacher(inputs).logits / TEMPERATURE).softmax(dim=1) if task else None
            optimiser.zero_grad()
            loss = loss_of(inputs, labels, soft)
            loss.backward()
            if ito:
                with perturbed_weights(student, RHO):
                    loss_of(inputs, labels, soft).backward()
            optimiser.step()
            loss.item()

    def herd(self, task: int) -> None:
        quota = self.work.memory // ((task + 1) * CLASSES)
        self.memory = [TensorDataset(*kept[:quota]) for kept in self.memory]
        data = self._dataset(task)
        features, labels = F.normalize(self._features(data)), data.tensors[1]
        for label in labels.unique():
            rows, chosen = (labels == label).nonzero()[:, 0], list[int]()
            own = features[rows]
            for k in range(1, quota + 1):
                distances = (own.mean(dim=0) - (own[chosen].sum(dim=0) + own) / k).norm(dim=1)
                distances[chosen] = torch.inf
                chosen.append(int(distances.argmin()))
            self.memory.append(TensorDataset(*data[rows[chosen]]))

    def predict(self, task: int) -> None:
        self.model.head(self._features(self._dataset(task))).argmax(dim=1).tolist()

    def _dataset(self, task: int) -> TensorDataset:
        images = self.pixels(task).permute(0, 3, 1, 2).contiguous()
        return TensorDataset(images, self.tasks[task].labels)

    def _inputs(self, images: Tensor) -> Tensor:
        return self.normalise(images.to(self.work.device) / 255)

    @torch.no_grad()
    def _features(self, data: TensorDataset) -> Tensor:
        self.model.eval()
        batches = DataLoader(data, self.work.batch)
        return torch.cat([self.model(self._inputs(images)).features for images, _ in batches])
