import esim_jax


class Network(esim_jax.ESIM):
    def pool(self, x, lengths):
        return super().pool(x, lengths) * self.param("gain", lambda _: 1.0)


def get_config():
    return esim_jax.load_config("demo")
