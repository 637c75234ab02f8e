// The messages that each actor accepts. The .proto files in messages/ say what each message means.
//
// An edge is where an actor meets sockets, devices or the operating system. It has an inbox and an address
// like an actor, but no core, and the simulator stands in for it.
#pragma once

#include "actors/protocol/inbox.hpp"
#include "messages/cache.pb.h"
#include "messages/console.pb.h"
#include "messages/group.pb.h"
#include "messages/nodes.pb.h"
#include "messages/rank.pb.h"
#include "messages/request.pb.h"
#include "messages/supervision.pb.h"

namespace baton::actors {

// ---- In the `baton up` process

// What the coordinator has to know about a node's groups and its HiCache manager.
using GroupNews = Accepts<msg::GroupUp, msg::GroupDown, msg::GroupLeaving, msg::ManagerUp, msg::Blame>;
// Orders about a process, which may be on another node. They go through the roster and that node's uplink.
using NodeOrders =
    Accepts<msg::GroupVacated, msg::SignalProcess, msg::Failed, msg::CancelRequest, msg::Reload>;

using NodeInbox =
    NodeOrders::And<msg::Start, msg::Alarm, msg::ChildrenUp, msg::ChildrenDown, msg::ChildrenGone,
                    msg::Stopped, msg::Shutdown, msg::Drained, msg::Settings, msg::GroupLeaving, msg::Joined,
                    msg::Parted, msg::Unwelcome, msg::Follow, msg::Coordinate, msg::Blame,
                    msg::WeightsDamaged, msg::Reconfigure, msg::StaleFiles, msg::Retired>;
using RosterInbox =
    GroupNews::And<msg::Start, msg::Alarm, msg::PeerDown, msg::Join, msg::NodeLeaving, msg::FrontUp,
                   msg::FrontDown, msg::Coordinate, msg::Settings, msg::GroupVacated, msg::SignalProcess,
                   msg::Failed, msg::CancelRequest, msg::Reload, msg::Members>;
using UplinkInbox =
    NodeOrders::And<msg::Start, msg::Alarm, msg::PeerDown, msg::Welcome, msg::Unwelcome, msg::Settings,
                    msg::EpochNews, msg::Ballot, msg::Fitness, msg::ResetEpoch, msg::Members>;
using ElectionEdgeInbox = Accepts<msg::Campaign>;
using ArchiveInbox = Accepts<msg::FetchSegment>;
using SupervisorInbox = Accepts<msg::Start, msg::Alarm, msg::PeerDown, msg::Started, msg::Failed,
                                msg::WarmedUp, msg::Heartbeat, msg::Stop, msg::Standby, msg::ProcessStarted,
                                msg::ProcessExited, msg::ProcessSample, msg::Retire, msg::Assign>;
using ConfigEdgeInbox = Accepts<msg::ReadConfig>;
using ProcessEdgeInbox =
    Accepts<msg::StartProcess, msg::KillProcess, msg::SampleProcess, msg::SignalProcess, msg::Exit>;
using ConsoleInbox = Accepts<msg::Alarm, msg::TakeSurvey, msg::Description, msg::Survey>;

using SurveyRelayInbox = Accepts<msg::Alarm, msg::TakeSurvey, msg::Survey, msg::Joined, msg::Parted>;

// ---- In a gateway's process

using GatewayInbox = Accepts<msg::Tokens, msg::Progress, msg::Submit, msg::Start, msg::Alarm, msg::PeerDown,
                             msg::Cancel, msg::Ended, msg::Recall, msg::Gate, msg::Follow, msg::Dismissed,
                             msg::Drain, msg::Probe, msg::FlushCache, msg::CacheFlushed, msg::FetchKept,
                             msg::KeptTokens, msg::TurnedAway, msg::Pause, msg::GatewayLoad, msg::Blame,
                             msg::AbortRequests, msg::AbortPassedOn, msg::FetchResponse, msg::StoredResponse>;
using HttpEdgeInbox =
    Accepts<msg::Tokens, msg::Ended, msg::Gate, msg::Drain, msg::CacheFlushed, msg::KeptTokens, msg::Credit,
            msg::AbortRequests, msg::AbortPassedOn, msg::FetchResponse, msg::StoredResponse>;
using RecheckerInbox = Accepts<msg::Alarm, msg::Answered, msg::Ended>;

// ---- In the coordinator

using RouterInbox =
    Accepts<msg::GroupReport, msg::Submit, msg::Cancel, msg::Ended, msg::Pause, msg::Recalled, msg::Enlist,
            msg::Gate, msg::TurnedAway, msg::Tokens, msg::Credit, msg::FetchKept, msg::KeptTokens,
            msg::GroupUp, msg::GroupDown, msg::GroupLeaving, msg::ManagerUp, msg::Blame, msg::PeerDown,
            msg::Lookup, msg::ManagerDown, msg::FlushCache, msg::CacheFlushed, msg::Settings, msg::Alarm,
            msg::AbortRequests, msg::FetchResponse, msg::StoredResponse>;
using AdmissionInbox = Accepts<msg::GroupLoad, msg::Start, msg::Alarm, msg::Enqueue, msg::Withdraw,
                               msg::Cleared, msg::GroupUp, msg::GroupDown, msg::GroupLeaving, msg::Settings,
                               msg::TurnedAway, msg::PauseDecode, msg::Blame, msg::Probe>;
using RoomInbox = Accepts<msg::Alarm, msg::Submit, msg::Cancel, msg::Admitted, msg::Refused, msg::GroupDown,
                          msg::PagesReserved, msg::NoRoom, msg::PrefillStarted, msg::KvArrived,
                          msg::HandoffFailed, msg::Preempted, msg::Overflowed, msg::Token, msg::Asked,
                          msg::Found, msg::ManagerDown, msg::Pause, msg::Recalled, msg::GatewayLost>;

// ---- In the HiCache manager's process

using ManagerInbox = Accepts<msg::OpenPool, msg::GroupGone, msg::Drain, msg::Probe, msg::FlushCache,
                             msg::Lookup, msg::JoinPool, msg::FetchPages, msg::SavePages, msg::ReturnSlots,
                             msg::PagesRead, msg::PagesWritten, msg::PagesRemoved>;
using DiskInbox = Accepts<msg::ReadPages, msg::WritePages, msg::RemovePages>;

// ---- In a rank

using StepOrders =
    Accepts<msg::JoinGroup, msg::OpenSequence, msg::StartDecode, msg::RunStep, msg::CloseSequence>;
using DeviceOrders = StepOrders::And<msg::CopyPages>;
using Orders = DeviceOrders::And<msg::GroupDown, msg::EndTransfers>;
using Answers =
    Accepts<msg::KvExpected, msg::KvStored, msg::HandoffFailed, msg::SequenceClosed, msg::PagesCopied>;

using LeaderInbox = Answers::And<msg::StepDone, msg::PeerDown, msg::Attach, msg::ReservePages, msg::Prefill,
                                 msg::StartDecode, msg::Release, msg::FlushCache, msg::ManagerUp, msg::Slots,
                                 msg::Alarm, msg::PauseDecode, msg::Credit, msg::GroupDown, msg::FetchKept>;
using FollowerInbox =
    Orders::And<msg::KvExpected, msg::KvStored, msg::HandoffFailed, msg::SequenceClosed, msg::PagesCopied>;
using ExecutorInbox = Orders::And<msg::StepDone, msg::KvSent, msg::KvLanded, msg::KvCopied, msg::PagesCopied,
                                  msg::Probe, msg::Heartbeat, msg::WarmUp, msg::WarmedUp>;
using DeviceInbox =
    DeviceOrders::And<msg::SendKv, msg::StoreKv, msg::DropKv, msg::ForgetPeers, msg::Probe, msg::WarmUp>;

}  // namespace baton::actors
