"""The decorator that registers a decoder."""

from lengthlab.decoders.function import decoder_from
from lengthlab.decoders.interface import Decoder
from lengthlab.plugins.roles import Role

decoder = Role("decoder", Decoder, decoder_from, "lengthlab.decoders")
