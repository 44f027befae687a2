#include "device/engine.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "admin/install.h"
#include "base/status.h"
#include "base/thread.h"
#include "deliver/stream.h"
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
  PGRT_ASSIGN_OR_RETURN(context->wake_scheduler, Pipe::Create());
  PGRT_ASSIGN_OR_RETURN(Position now, Claim(*context));

  std::shared_ptr<Engine> engine(new Engine(std::move(context), Share(std::move(now))));
  PGRT_RETURN_IF_ERROR(engine->heartbeat_.SyncTables());
  engine->StartThreads();
  return engine;
}

Engine::Engine(std::unique_ptr<Context> context, const PositionRef& now)
    : context_(std::move(context)),
      pool_(
          {static_cast<size_t>(context_->options.pool_size),
           static_cast<size_t>(context_->options.max_initial_loads)},
          [this] { return context_->Connect(); }, on_fatal_),
      store_(*context_),
      leases_(*context_, pool_),
      registrar_(
          *context_, pool_, access_, store_,
          [this](Registration registration) { Admit(std::move(registration)); },
          [this](QueryRegistration registration) { runner_.Admit(std::move(registration)); }),
      heartbeat_(*context_, pool_, store_, now->epoch, on_fatal_,
                 [this](const absl::Status& cause) { EndTemporary(cause); }),
      scheduler_({*context_, pool_, access_, store_, registrar_, on_fatal_,
                  [this](HoldupTally& tally) {
                    for (const auto& stream : streams()) stream->AddTo(tally);
                  }},
                 now),
      runner_(*context_, pool_, store_, registrar_) {}

void Engine::Admit(Registration registration) {
  if (registration.ready) leases_.Add(registration.member, registration.row_id, registration.ready);
  scheduler_.Admit(std::move(registration));
}

void Engine::StartThreads() {
  const Lock closing(close_mutex_);
  threads_.reserve(5);
  threads_.push_back(StartThread("pgrt-scheduler", on_fatal_, [this] { scheduler_.Run(); }));
  threads_.push_back(StartThread("pgrt-queries", on_fatal_, [this] { runner_.Run(); }));
  threads_.push_back(StartThread("pgrt-registrar", on_fatal_, [this] { registrar_.Run(); }));
  threads_.push_back(StartThread("pgrt-heartbeat", on_fatal_, [this] { heartbeat_.Run(); }));
  threads_.push_back(StartThread("pgrt-leases", on_fatal_, [this] { leases_.Run(); }));
}

Engine::~Engine() { Close().IgnoreError(); }

absl::StatusOr<std::shared_ptr<Stream>> Engine::OpenStream(const StreamOptions& options) {
  PGRT_RETURN_IF_ERROR(ValidateOptions(options));
  PGRT_ASSIGN_OR_RETURN(auto stream, Stream::Create(options, context_->hub));
  const Lock lock(mutex_);
  PGRT_RETURN_IF_ERROR(final_);
  std::erase_if(streams_, [](const auto& known) { return known.expired(); });
  streams_.push_back(stream);
  return stream;
}

absl::Status Engine::SubmitAndWait(RequestPtr request) {
  std::future<absl::Status> answer = request->reply.emplace().get_future();
  Submit(std::move(request));
  absl::Status status = answer.get();
  absl::Status final = final_status();
  return status.ok() || final.ok() ? status : final;
}

absl::StatusOr<Result> Engine::Run(const Transaction& transaction) {
  PGRT_RETURN_IF_ERROR(final_status());
  absl::StatusOr<Result> result;
  PGRT_RETURN_IF_ERROR(pool_.RunAndWait({.pace = Pace::kSlow}, [&](Session& session) {
    const absl::Status flushed = store_.Flush(session.connection());
    result = flushed.ok() ? session.connection().Run(transaction) : flushed;
  }));
  return result;
}

Statistics Engine::statistics() const {
  Statistics statistics = context_->monitor().Read();
  for (const auto& stream : streams()) stream->AddTo(statistics);
  statistics.connected = statistics.connected && final_status().ok();
  return statistics;
}

absl::Status Engine::Close() {
  const Lock closing(close_mutex_);
  if (std::exchange(closed_, true)) return absl::OkStatus();
  Halt(absl::OkStatus());
  for (std::thread& thread : threads_) thread.join();
  pool_.Join();
  heartbeat_.Disconnect();
  runner_.Finish();
  scheduler_.Finish();

  const Context& context = *context_;
  Connection last(context.options.dsn, context.network_timeout(), context.monitor(), nullptr);
  absl::Status status = store_.Flush(last);
  if (status.ok() || last.connected()) status.Update(leases_.Finish(last));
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
    const Lock lock(mutex_);
    if (!final_.ok()) return;
    final_ = final;
  }
  if (!cause.ok()) context_->monitor().Log(LogLevel::kError, std::string(Message(cause)));
  scheduler_.Stop();
  runner_.Stop();
  for (const auto& stream : streams()) stream->Shutdown(cause, final, false);
  registrar_.Stop();
  leases_.Stop();
  pool_.Stop();
  store_.wake.Close();
  context_->stop->Raise();
}

void Engine::EndTemporary(const absl::Status& cause) {
  context_->monitor().Log(LogLevel::kError, std::string(Message(cause)));
  for (const auto& stream : streams()) stream->EndTemporary(cause);
}

absl::Status Engine::final_status() const {
  const Lock lock(mutex_);
  return final_;
}

std::vector<std::shared_ptr<Stream>> Engine::streams() const {
  std::vector<std::shared_ptr<Stream>> alive;
  const Lock lock(mutex_);
  for (const auto& known : streams_) {
    if (auto stream = known.lock()) alive.push_back(std::move(stream));
  }
  return alive;
}

}  // namespace pgrt::internal
