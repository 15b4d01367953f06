"""A pretrained model as the trainer sees it, and its stored form once it is tuned."""

from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import GenerationConfig

from lengthlab.config.recipes import PretrainedRecipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.inputs import at_places, forced_inputs
from lengthlab.models.pretrained.loading import load_network, unsupported
from lengthlab.models.pretrained.opening import checked_predictor
from lengthlab.models.trainable import Prediction, Trainable


class Tunable(Trainable):
    """A pretrained model to fine-tune. All its learned weights train, with its own dropout."""

    recipe: PretrainedRecipe

    def __init__(self, folder: Path, framing: Framing, recipe: PretrainedRecipe) -> None:
        super().__init__()
        # Never a network that was opened for decoding: no gradient passes its packed layers.
        network = load_network(folder, framing.config, torch.float32, recipe.trust_remote_code)
        checked_predictor(network, framing)
        self.network, self.framing, self.recipe = network, framing, recipe
        self.end_token = framing.end_tokens[0]
        self._freeze_fixed_tables()
        self._check_output_layer()
        self.eval()

    def predict(self, sources: Sequences, targets: Sequences, for_loss: bool = True) -> Prediction:
        # A loss runs the output layer itself, so a hook catches the states on their way into it.
        arguments, places = forced_inputs(self.framing, sources, targets, self.device)
        layer = self.network.get_output_embeddings()
        caught: list[Tensor] = []

        def catch(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            caught.append(inputs[0])
            return inputs[0][:1, :1].detach()  # The layer's own work is not needed.

        with layer.register_forward_pre_hook(catch):
            self.network(**arguments)
        bias = layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
        if hasattr(self.network, "final_logits_bias"):  # BART and Marian
            bias = bias + self.network.final_logits_bias[0]
        return Prediction(at_places(caught[0], places), layer.weight, bias)

    def _freeze_fixed_tables(self) -> None:
        """Loading unfreezes Marian's sinusoids, and saving leaves them out, trained or not."""
        with torch.device("meta"):
            as_built = dict(type(self.network)(self.network.config).named_parameters())
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name not in as_built or as_built[name].requires_grad)

    @torch.no_grad()
    def _check_output_layer(self) -> None:
        """Refuse a model that scales or caps its logits, as the loss would not see that."""
        pair = Sequences.of([self.framing.source_ids("a")]), Sequences.of([[]])
        arguments, places = forced_inputs(self.framing, *pair, self.device)
        logits = at_places(self.network.eval()(**arguments).logits, places)
        if not torch.allclose(F.linear(*self.predict(*pair)), logits, rtol=1e-4, atol=1e-3):
            raise unsupported(
                self.recipe.pretrained,
                type(self.network).__name__,
                "it changes its logits after the output layer, so it can be probed but not tuned",
            )

    # A tied weight has several names, and a checkpoint's format allows it only one.
    def state_dict(self) -> dict[str, Tensor]:  # type: ignore[override]
        return {name: parameter.detach() for name, parameter in self.named_parameters()}

    def load_state_dict(self, weights: Mapping[str, Tensor]) -> None:  # type: ignore[override]
        for name, weight in self.state_dict().items():
            weight.copy_(weights[name])

    def save(self, folder: Path) -> None:
        """Write what `from_pretrained` reads. `generate` then starts and ends as lengthlab does."""
        framing, forced = self.framing, self.framing.forced_tokens
        padding = framing.tokeniser.pad_token_id
        self.network.generation_config = GenerationConfig(
            bos_token_id=framing.generation.bos_token_id,
            eos_token_id=framing.end_tokens,
            pad_token_id=self.end_token if padding is None else padding,
            decoder_start_token_id=forced[0] if forced else None,
            forced_bos_token_id=forced[1] if len(forced) > 1 else None,
        )
        self.network.save_pretrained(folder, max_shard_size=2**62)
        framing.tokeniser.save_pretrained(folder)
        # The workflow knows every trained model by this name.
        (folder / "weights.safetensors").symlink_to("model.safetensors")
