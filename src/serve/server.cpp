#include "serve/server.h"

#include <fmt/format.h>

#include "core/strings.h"
#include "serve/refusal.h"
#include "serve/response.h"
#include "train/agreement.h"

namespace burnish {
namespace {

std::vector<ServedModel> ready_to_serve(std::vector<ServedModel> models, const ServerOptions& options) {
  for (ServedModel& model : models) {
    Sampling& sampling = model.sampling;
    const int64_t length = served_length(options, model.policy.config());
    sampling.max_length = std::min(sampling.max_length.value_or(length), length);
    if (!model.formatter.template_source().empty())
      sampling.stop_tokens = model.reader.emplace(model.formatter, sampling.stop_tokens).stop_tokens();
  }
  return models;
}

}  // namespace

int64_t served_length(const ServerOptions& options, const DecoderConfig& config) {
  constexpr int64_t usual_most = 16'384;
  if (options.max_model_length.value_or(0) > config.context_length()) {
    throw InputError(fmt::format("max_model_len is {}, but the model is made for {}.",
                                 with_commas(*options.max_model_length), counted(config.context_length(), "position")),
                     "Lower it, or stretch RoPE with --rope_scaling.");
  }
  return options.max_model_length.value_or(std::min(config.context_length(), usual_most));
}

class Server::Answer final : public PendingResponse {
 public:
  /// It takes its place in the queue first, so that one too many costs no work.
  Answer(Server& server, const std::string& text, bool is_chat, const std::string& episode) : entry_(server.queue_) {
    const Json body = parse_json(text, "the request", 1, ManyKeys::refuse);
    if (!body.is_object()) throw InputError(fmt::format("the request is {}, but must be an object.", describe(body)));
    const size_t index = server.model_named_in(body);
    const ServedModel& model = server.models_[index];
    ApiRequest& request = request_.emplace(body, is_chat, model);
    if (server.episodes_) turn_.emplace(*server.episodes_, episode, request, model);
    request.check_lengths(model);
    const uint64_t number = server.requests_++;
    response_.emplace(request, model, RandomKey(server.started_).with(number));
    entry_.submit(
        SamplerService::work_for(request, index, turn_ && !episode.empty() ? turn_->label() : std::to_string(number)),
        request.choices(), request.streams);
  }

  [[nodiscard]] bool streams() const override { return request_->streams; }
  [[nodiscard]] bool is_done() const override { return is_done_; }

  std::vector<Json> poll() override {
    const RequestProgress& progress = entry_.wait();
    is_done_ = progress.is_done();
    if (is_done_ && turn_) turn_->finish(progress, *response_);
    if (streams()) return response_->chunks(progress);
    return is_done_ ? std::vector<Json>(1, response_->whole(progress)) : std::vector<Json>();
  }

 private:
  RequestQueue::Entry entry_;
  std::optional<ApiRequest> request_;
  std::optional<Episodes::Turn> turn_;
  std::optional<ApiResponse> response_;
  bool is_done_ = false;
};

Server::Server(const ServerOptions& options, std::vector<ServedModel> models, const SamplerSettings& settings,
               RandomKey key, bool records)
    : models_(ready_to_serve(std::move(models), options)),
      queue_(options.max_requests),
      service_(models_, settings, key, queue_) {
  if (records) episodes_.emplace();
  Endpoints& endpoints = *this;
  base_url_ = from_leader(models_[0].policy.placement().ranks.all,
                          [&] { return Json(http_.emplace(options, endpoints).base_url()); });
}

Server::~Server() {
  queue_.close();
  http_.reset();
}

Json Server::list_models() const {
  Json all = Json::array();
  for (const ServedModel& model : models_) {
    all.push_back({{"id", model.name},
                   {"object", "model"},
                   {"created", started_},
                   {"owned_by", "burnish"},
                   {"max_model_len", *model.sampling.max_length}});
  }
  return {{"object", "list"}, {"data", std::move(all)}};
}

size_t Server::model_named_in(const Json& body) const {
  const auto name = field<std::string>(body, "model", "");
  if (name.empty() || episodes_) return 0;
  if (const auto found = std::ranges::find(models_, name, &ServedModel::name); found != models_.end())
    return found - models_.begin();
  throw Refusal(404, fmt::format("the model {} is not served here.", in_quotes(name)),
                fmt::format("Ask for {}, or for another that /v1/models lists.", in_quotes(models_[0].name)));
}

std::unique_ptr<PendingResponse> Server::start(const std::string& body, bool is_chat, const std::string& episode) {
  if (!episode.empty() && !episodes_) throw Refusal(404, "only a trainer's server records episodes.", "Use /v1.");
  return std::make_unique<Answer>(*this, body, is_chat, episode);
}

}  // namespace burnish
