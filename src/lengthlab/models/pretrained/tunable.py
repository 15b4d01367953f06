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
from lengthlab.models.pretrained.inputs import are_alike, at_places, forced_inputs
from lengthlab.models.pretrained.loading import load_network, unsupported
from lengthlab.models.pretrained.predictor import PretrainedPredictor
from lengthlab.models.pretrained.token_rules import RULE_KEYS
from lengthlab.models.trainable import Prediction, Trainable


class Tunable(Trainable):
    """A pretrained model to fine-tune. All its learned weights train, with its own dropout."""

    recipe: PretrainedRecipe

    def __init__(self, folder: Path, framing: Framing, recipe: PretrainedRecipe) -> None:
        super().__init__()
        # Never a network that was opened for decoding: no gradient passes its packed layers.
        network = load_network(folder, framing.config, torch.float32, recipe.trust_remote_code)
        self.way = PretrainedPredictor(network, framing).way
        self.network, self.framing, self.recipe = network, framing, recipe
        self.end_token = framing.end_tokens[0]
        if obstacle := self._obstacle():
            cause = f"{obstacle}, so it can be probed but not tuned"
            raise unsupported(recipe.pretrained, type(network).__name__, cause)
        self._freeze_fixed_tables()
        self.eval()

    def predictor(self) -> PretrainedPredictor:
        """To decode with the weights as they are, on their present device."""
        return PretrainedPredictor(self.network, self.framing, self.way)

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
    def _obstacle(self) -> str | None:
        """Why the loss of a padded batch would not be the model's own, if it would not."""
        if getattr(self.network, "is_quantized", False):
            return "it is quantised"
        sources = [self.framing.source_ids(text) for text in ("a", "a b c d")]
        target = self.framing.target_ids("b c")
        alone = Sequences.of(sources[:1]), Sequences.of([target])
        padded = Sequences.of(sources), Sequences.of([target * 2, target * 3])
        logits = self._logits(*alone)
        if not are_alike(self._logits(*padded)[:1, : len(target) + 1], logits, torch.float32):
            return "its output changes with padding or with later tokens"
        try:
            from_states = F.linear(*self.predict(*alone))
        except (AttributeError, IndexError, RuntimeError):
            return "it has no plain output layer"
        if not torch.allclose(from_states, logits, rtol=1e-4, atol=1e-3):
            return "it changes its logits after the output layer"
        return None

    def _logits(self, sources: Sequences, targets: Sequences) -> Tensor:
        arguments, places = forced_inputs(self.framing, sources, targets, self.device)
        return at_places(self.network(**arguments).logits, places)

    # A tied weight has several names, and a checkpoint's format allows it only one.
    def state_dict(self) -> dict[str, Tensor]:  # type: ignore[override]
        return {name: parameter.detach() for name, parameter in self.named_parameters()}

    def load_state_dict(self, weights: Mapping[str, Tensor]) -> None:  # type: ignore[override]
        for name, weight in self.state_dict().items():
            weight.copy_(weights[name])

    def save(self, folder: Path) -> None:
        """Write what `from_pretrained` reads. `generate` then keeps to lengthlab's tokens."""
        framing, forced = self.framing, self.framing.forced_tokens
        padding = framing.tokeniser.pad_token_id
        rules = {key: getattr(framing.generation, key, None) for key in RULE_KEYS}
        if len(forced) > 1:
            rules["forced_bos_token_id"] = forced[1]
        self.network.generation_config = GenerationConfig(
            bos_token_id=framing.generation.bos_token_id,
            eos_token_id=framing.end_tokens,
            pad_token_id=self.end_token if padding is None else padding,
            decoder_start_token_id=forced[0] if forced else None,
            **{key: value for key, value in rules.items() if value is not None},
        )
        self.network.save_pretrained(folder, max_shard_size=2**62)
        framing.tokeniser.save_pretrained(folder)
        # The workflow knows every trained model by this name.
        (folder / "weights.safetensors").symlink_to("model.safetensors")
