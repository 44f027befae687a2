#include "device/engine.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "admin/install.h"
#include "base/status.h"
#include "deliver/stream.h"
#include "device/thread.h"
#include "spec/options.h"

namespace pgrt::internal {
namespace {

std::string RandomHex() {
  std::random_device source;
  return absl::StrCat(absl::Hex(uint64_t{source()} << 32 | source(), absl::kZeroPad16));
}

// Checks the server and claims the id. Returns the position of now.
absl::StatusOr<Position> Claim(Context& context) {
  Connection connection = context.Connect();
  PGRT_ASSIGN_OR_RETURN(const Server server, PrepareServer(connection, context.options));
  context.login_role = server.login_role;
  const std::string& id = context.options.device_id;
  PGRT_ASSIGN_OR_RETURN(
      const Result claim,
      connection.Run(Transaction::Write({{"SELECT postg_realtime.claim_device($1, false), "
                                          "postg_realtime.remove_temp_subscriptions($1)",
                                          {id}}})));
  context.holder = claim.Integer(0, 0);
  return ReadNow(connection);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Engine>> Engine::Open(const DeviceOptions& options) {
  PGRT_RETURN_IF_ERROR(ValidateOptions(options));
  auto context = std::make_unique<Context>();
  context->options = options;
  if (options.device_id.empty()) context->options.device_id = Cat("pgrt-", RandomHex());
  context->hub->id_prefix = Cat(RandomHex(), "-");
  PGRT_ASSIGN_OR_RETURN(context->stop, Pipe::Create());
  PGRT_ASSIGN_OR_RETURN(Position now, Claim(*context));

  std::shared_ptr<Engine> shared(new Engine(std::move(context), Share(std::move(now))));
  Engine* const engine = shared.get();
  PGRT_RETURN_IF_ERROR(engine->keeper_.SyncTables());
  std::vector<std::thread>& threads = engine->threads_;
  threads.reserve(4);
  const Context& running = engine->context();
  threads.push_back(StartThread(running, "pgrt-worker", [engine] { engine->worker_.Run(); }));
  threads.push_back(StartThread(running, "pgrt-registrar", [engine] { engine->registrar_.Run(); }));
  threads.push_back(StartThread(running, "pgrt-trials", [engine] { engine->trials_.Run(); }));
  threads.push_back(StartThread(running, "pgrt-keeper", [engine] { engine->keeper_.Run(); }));
  return shared;
}

Engine::Engine(std::unique_ptr<Context> context, const PositionRef& now)
    : context_(std::move(context)),
      store_(*context_),
      loader_(*context_),
      registrar_(*context_, store_, loader_),
      trials_(*context_),
      keeper_(*context_, store_, now->epoch),
      worker_(*context_, now, store_, registrar_, trials_) {
  context_->halt = [this](const absl::Status& cause) { Halt(cause); };
  context_->end_temporary = [this](const absl::Status& cause) {
    context_->monitor().Log(LogLevel::kError, std::string(Message(cause)));
    for (const auto& stream : streams()) stream->EndTemporary(cause);
  };
}

Engine::~Engine() { Close().IgnoreError(); }

absl::StatusOr<std::shared_ptr<Stream>> Engine::OpenStream(const StreamOptions& options) {
  PGRT_RETURN_IF_ERROR(ValidateOptions(options));
  PGRT_ASSIGN_OR_RETURN(auto stream, Stream::Create(options, context_->hub, weak_from_this()));
  const std::lock_guard lock(mutex_);
  PGRT_RETURN_IF_ERROR(final_);
  std::erase_if(streams_, [](const auto& known) { return known.expired(); });
  streams_.push_back(stream);
  return stream;
}

absl::Status Engine::SubmitAndWait(RequestPtr request) {
  std::future<absl::Status> answer = request->reply.emplace().get_future();
  Submit(std::move(request));
  absl::Status status = answer.get();
  const std::lock_guard lock(mutex_);
  return status.ok() || final_.ok() ? status : final_;
}

absl::StatusOr<Result> Engine::Run(const Transaction& transaction) {
  {
    const std::lock_guard lock(mutex_);
    PGRT_RETURN_IF_ERROR(final_);
  }
  Connection connection = context_->Connect();
  PGRT_RETURN_IF_ERROR(store_.Flush(connection));
  return connection.Run(transaction);
}

Statistics Engine::statistics() const {
  Statistics statistics = context_->monitor().Read();
  for (const auto& stream : streams()) stream->AddTo(statistics);
  const std::lock_guard lock(mutex_);
  statistics.connected = statistics.connected && final_.ok();
  return statistics;
}

absl::Status Engine::Close() {
  const std::lock_guard closing(close_mutex_);
  if (std::exchange(closed_, true)) return absl::OkStatus();
  Halt(absl::OkStatus());
  for (std::thread& thread : threads_) thread.join();
  loader_.Join();
  worker_.Finish();

  const Context& context = *context_;
  Connection last(context.options.dsn, context.network_timeout(), context.monitor(), nullptr);
  absl::Status status = store_.Flush(last);
  if (status.ok() || last.connected()) {
    status.Update(last.Write("SELECT postg_realtime.release_device($1, $2, $3)",
                             {context.options.device_id, Param::Integer(context.holder),
                              context.hub->id_prefix})
                      .status());
  }
  return status;
}

void Engine::Halt(const absl::Status& cause) {
  const absl::Status final = cause.ok() ? absl::CancelledError("the device is closed") : cause;
  {
    const std::lock_guard lock(mutex_);
    if (!final_.ok()) return;
    final_ = final;
  }
  if (!cause.ok()) context_->monitor().Log(LogLevel::kError, std::string(Message(cause)));
  worker_.Stop();
  for (const auto& stream : streams()) stream->Shutdown(cause, final, false);
  registrar_.Stop();
  trials_.Stop();
  store_.wake.Close();
  context_->stop->Raise();
}

std::vector<std::shared_ptr<Stream>> Engine::streams() const {
  std::vector<std::shared_ptr<Stream>> alive;
  const std::lock_guard lock(mutex_);
  for (const auto& known : streams_) {
    if (auto stream = known.lock()) alive.push_back(std::move(stream));
  }
  return alive;
}

}  // namespace pgrt::internal
