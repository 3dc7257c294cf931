"""PPO written out, one rollout at a time and without padding.

The losses are from Schulman et al. (2017), GAE is from Schulman et al. (2016), and the penalty on divergence and its
controller are from Ziegler et al. (2019). Defaults and the metrics' names are those of TRL 1.12.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from safetensors.torch import save_file

from peers import reference
from peers.online.random_key import permutation
from peers.online.rollouts import EOS, batches
from peers.preference.rows import Rows

VALUE_HEAD = "v_head.summary"
DEFAULTS = {
    "temperature": 0.7,
    "num_ppo_epochs": 4,
    "num_mini_batches": 1,
    "kl_coef": 0.05,
    "kl_estimator": "k1",
    "gamma": 1.0,
    "lam": 0.95,
    "cliprange": 0.2,
    "cliprange_value": 0.2,
    "vf_coef": 0.1,
    "missing_eos_penalty": 0.0,
    "reward_funcs": ["main"],
    "reward_weights": [1.0],
}


@dataclass(frozen=True)
class Episode:
    prompt: list[int]
    completion: list[int]


@dataclass(frozen=True)
class Experience:
    """An episode, and for each of its completion's tokens what was known before the step's first update."""

    episode: Episode
    log_probs: Any
    values: Any
    advantages: Any
    returns: Any


def read(model: Any, episode: Episode) -> tuple[Any, Any]:
    """The logits, and the last hidden state at each position that predicts a token of the completion."""
    if model.config.is_encoder_decoder:
        fed = torch.tensor([[model.config.decoder_start_token_id, *episode.completion[:-1]]])
        output = model(input_ids=torch.tensor([episode.prompt]), decoder_input_ids=fed, output_hidden_states=True)
        return output.logits, output.decoder_hidden_states[-1][0]
    output = model(input_ids=torch.tensor([episode.prompt + episode.completion[:-1]]), output_hidden_states=True)
    return output.logits, output.hidden_states[-1][0, -len(episode.completion) :]


class Agent:
    """The policy, its reference, and its value head or value model."""

    def __init__(self, policy: Any, job: dict[str, Any]) -> None:
        base, adapter = job["model_name_or_path"], job.get("adapter_name_or_path")
        other, values = job.get("ref_model_name_or_path"), job.get("value_model_name_or_path")
        self.policy, self.temperature = policy, job["temperature"]
        self.reference = reference.load(other) if other else reference.load(base, adapter)
        self.critic = None
        if values:
            self.critic = reference.load(base, values, reward=True) if adapter else reference.load(values, reward=True)
            self.head = self.critic.score
        else:
            self.head = torch.nn.Linear(policy.config.hidden_size, 1)
            for weight in self.head.parameters():
                weight.data.zero_()
        weights = [*policy.parameters(), *(self.critic or self.head).parameters()]
        self.trained = [weight for weight in weights if weight.requires_grad]

    def tokens(self, model: Any, episode: Episode) -> tuple[Any, Any, Any]:
        """The log-prob, entropy and value of each."""
        logits, hidden = read(model, episode)
        all_log_probs = (logits[0, -len(episode.completion) :].double() / self.temperature).log_softmax(-1)
        log_probs = all_log_probs[range(len(episode.completion)), episode.completion]
        entropies = -(all_log_probs.exp() * all_log_probs).sum(-1)
        if self.critic:
            hidden = read(self.critic, episode)[1]
        return log_probs, entropies, self.head(hidden)[:, 0].double()

    def save_values(self, output: Path) -> None:
        if self.critic:
            self.critic.save_pretrained(output / "value_model")
        else:
            save_file(self.head.state_dict(prefix=f"{VALUE_HEAD}."), output / "value_head.safetensors")


def episode_of(tokenizer: Any, rollout: dict[str, Any]) -> Episode:
    prompt = rollout["row"]["prompt"]
    if not isinstance(prompt, str):
        prompt = tokenizer.apply_chat_template(prompt, tokenize=False, add_generation_prompt=True)
    return Episode(tokenizer(prompt).input_ids, rollout["completion_ids"])


def raw_score(rollout: dict[str, Any], job: dict[str, Any]) -> float:
    weighted = zip(job["reward_funcs"], job["reward_weights"], strict=True)
    total = sum(weight * (rollout["rewards"][name] or 0) for name, weight in weighted)
    return total - job["missing_eos_penalty"] * (rollout["completion_ids"][-1] != EOS)


def scaled(scores: Any, all_so_far: Any, job: dict[str, Any]) -> Any:
    if job.get("use_score_scaling"):
        scores = (scores - all_so_far.mean() * job.get("use_score_norm", False)) / all_so_far.std()
    return scores.clamp(-limit, limit) if (limit := job.get("score_clip")) else scores


def divergence(log_ratio: Any, estimator: str) -> Any:
    k3 = (-log_ratio).exp() - 1 + log_ratio
    return {"k1": log_ratio, "k3": k3, "abs": log_ratio.abs(), "mse": log_ratio**2 / 2}[estimator]


def whitened(parts: list[Any], keep_mean: bool) -> list[Any]:
    whole = torch.cat(parts)
    return [(part - whole.mean()) / (whole.var() + 1e-8).sqrt() + whole.mean() * keep_mean for part in parts]


def generalised_advantages(rewards: Any, values: Any, job: dict[str, Any]) -> Any:
    """By the definition, as a discounted sum of all later errors."""
    errors = rewards + job["gamma"] * torch.cat([values[1:], values.new_zeros(1)]) - values
    discounts = (job["gamma"] * job["lam"]) ** torch.arange(len(errors), dtype=torch.float64)
    return torch.stack([errors[t:] @ discounts[: len(errors) - t] for t in range(len(errors))])


@torch.no_grad()
def gather(
    agent: Agent, episodes: list[Episode], all_scores: Any, kl_coef: float, job: dict[str, Any]
) -> tuple[list[Experience], dict[str, float]]:
    scores = all_scores[-len(episodes) :]
    log_probs, _, values = zip(*(agent.tokens(agent.policy, episode) for episode in episodes), strict=True)
    divergences = [
        divergence(own - agent.tokens(agent.reference, episode)[0], job["kl_estimator"])
        for own, episode in zip(log_probs, episodes, strict=True)
    ]
    rewards = [-kl_coef * each for each in divergences]
    for reward, score in zip(rewards, scaled(scores, all_scores, job), strict=True):
        reward[-1] += score
    if job.get("whiten_rewards"):
        rewards = whitened(rewards, keep_mean=True)
    advantages = [generalised_advantages(*pair, job) for pair in zip(rewards, values, strict=True)]
    returns = [advantage + value for advantage, value in zip(advantages, values, strict=True)]
    fields = zip(episodes, log_probs, values, whitened(advantages, keep_mean=False), returns, strict=True)

    kl, score = fmean(each.sum() for each in divergences), fmean(scores)
    return [Experience(*each) for each in fields], {
        "objective/kl": kl,
        "objective/kl_coef": kl_coef,
        "objective/entropy": fmean(-each.sum() for each in log_probs),
        "objective/scores": score,
        "objective/non_score_reward": -kl_coef * kl,
        "objective/rlhf_reward": score - kl_coef * kl,
        "val/num_eos_tokens": sum(episode.completion.count(EOS) for episode in episodes),
    }


def update(agent: Agent, some: list[Experience], job: dict[str, Any]) -> dict[str, float]:
    """One step of SGD on the mean over all these tokens."""
    now = [agent.tokens(agent.policy, each.episode) for each in some]
    log_probs, entropies, values = map(torch.cat, zip(*now, strict=True))
    then = [(each.log_probs, each.values, each.advantages, each.returns) for each in some]
    old_log_probs, old_values, advantages, returns = map(torch.cat, zip(*then, strict=True))

    log_ratios = log_probs - old_log_probs
    gain = log_ratios.exp() * advantages
    clipped_gain = log_ratios.exp().clamp(1 - job["cliprange"], 1 + job["cliprange"]) * advantages
    error = (values - returns) ** 2
    reach = job["cliprange_value"]
    clipped_error = (values.clamp(old_values - reach, old_values + reach) - returns) ** 2
    policy_loss, value_loss = -gain.minimum(clipped_gain), error.maximum(clipped_error) / 2
    loss = policy_loss + job["vf_coef"] * value_loss

    gradients = torch.autograd.grad(loss.mean(), agent.trained, materialize_grads=True)
    norm = sum(gradient.double().square().sum().item() for gradient in gradients) ** 0.5
    for weight, gradient in zip(agent.trained, gradients, strict=True):
        weight.data -= job["learning_rate"] * min(job["max_grad_norm"] / (norm + 1e-6), 1) * gradient
    by_token = {
        "loss": loss,
        "loss/policy_avg": policy_loss,
        "loss/value_avg": value_loss,
        "policy/approxkl_avg": log_ratios**2 / 2,
        "policy/policykl": -log_ratios,
        "policy/clipfrac_avg": clipped_gain < gain,
        "policy/entropy_avg": entropies,
        "val/clipfrac_avg": clipped_error > error,
        "val/ratio": log_ratios.exp(),
    }
    return {name: each.double().mean().item() for name, each in by_token.items()} | {"grad_norm": norm}


def learn(agent: Agent, experience: list[Experience], step: int, job: dict[str, Any]) -> dict[str, float]:
    size = job.get("mini_batch_size", len(experience) // job["num_mini_batches"])
    updates = []
    for epoch, start in product(range(job["num_ppo_epochs"]), range(0, len(experience), size)):
        order = permutation(len(experience), job["seed"], "mini-batches", step + 1, epoch)
        updates.append(update(agent, [experience[at] for at in order[start : start + size]], job))
        if job.get("early_stopping") and updates[-1]["policy/policykl"] > 1.5 * job["target_kl"]:
            break
    means = {name: fmean(each[name] for each in updates) for name in updates[0]}
    return means | {"grad_norm": updates[-1]["grad_norm"], "policy/updates": len(updates)}


def train(policy: Any, tokenizer: Any, given: dict[str, Any], rollouts: Rows, output: Path) -> Rows:
    """Returns each step's metrics, and saves the value head or value model."""
    job = DEFAULTS | given
    agent, kl_coef = Agent(policy, job), job["kl_coef"]
    scores = torch.zeros(0, dtype=torch.float64)
    steps = []
    for step, batch in enumerate(batches(rollouts)):
        scores = torch.cat([scores, scores.new_tensor([raw_score(rollout, job) for rollout in batch])])
        episodes = [episode_of(tokenizer, rollout) for rollout in batch]
        experience, metrics = gather(agent, episodes, scores, kl_coef, job)
        steps.append(metrics | learn(agent, experience, step, job) | {"episode": len(scores)})
        if job.get("adap_kl_ctrl"):
            excess = min(max(metrics["objective/kl"] / job["target"] - 1, -0.2), 0.2)
            kl_coef *= 1 + excess * len(batch) / job["horizon"]
    agent.save_values(output)
    return steps
