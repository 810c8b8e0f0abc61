import keras

import tfssl
from tests import helpers
from tfssl.training import variable_names


def build_joint_model():
    objectives = [tfssl.Supervised(), tfssl.FreeMatch(), tfssl.Rotation()]
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam(amsgrad=True))
    return helpers.make_model(objectives, batch_norm=True, optimizer=optimizer)


class VariableNamesTest(helpers.TestCase):
    def test_names_do_not_depend_on_earlier_models(self):
        self.assertEqual(*(list(build_joint_model().get_named_variables()) for _ in range(2)))

    def test_every_variable_is_named_in_positional_order(self):
        model = build_joint_model()
        expected = [*model.variables, *model.optimizer.variables]
        self.assertEqual(list(map(id, model.get_named_variables().values())), list(map(id, expected)))

    def test_slots_and_shadows_are_named_after_their_weight(self):
        model = build_joint_model()
        variables = model.get_named_variables()
        self.assertIs(variables["heads/class_logits/kernel"], model.head.kernel)
        for prefix in ("ema", "optimizer/momentum", "optimizer/velocity_hat"):
            self.assertEqual(variables[f"{prefix}/heads/class_logits/kernel"].shape, model.head.kernel.shape)

    def test_any_keras_model_can_be_named(self):
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, use_bias=False)])
        model.compile(keras.optimizers.SGD(momentum=0.9))
        model.optimizer.build(model.trainable_weights)
        kernel = "layers/0_Dense/kernel"
        expected = [kernel, "optimizer/iteration", "optimizer/learning_rate", f"optimizer/momentum/{kernel}"]
        self.assertEqual(list(variable_names.get_named_variables(model)), expected)
