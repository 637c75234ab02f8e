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

// What the front has to know about a node's groups and its HiCache manager.
using GroupNews = Accepts<msg::GroupUp, msg::GroupDown, msg::GroupLeaving, msg::ManagerUp>;
// The orders about a node's own processes that may come from another host.
using NodeOrders = Accepts<msg::GroupVacated, msg::SignalProcess>;

using NodeInbox =
    NodeOrders::And<msg::Start, msg::Alarm, msg::ChildrenUp, msg::ChildrenDown, msg::ChildrenGone,
                    msg::Stopped, msg::Shutdown, msg::Drained, msg::Settings, msg::CancelRequest,
                    msg::GroupLeaving, msg::GroupDown, msg::Joined, msg::Parted, msg::Unwelcome>;
using RosterInbox =
    GroupNews::And<msg::Start, msg::Alarm, msg::PeerDown, msg::Join, msg::NodeLeaving, msg::FrontUp,
                   msg::FrontDown, msg::Failed, msg::GroupVacated, msg::SignalProcess>;
using UplinkInbox = Accepts<msg::Start, msg::Alarm, msg::PeerDown, msg::Welcome, msg::Unwelcome>;
using ArchiveInbox = Accepts<msg::FetchSegment>;
using SupervisorInbox =
    Accepts<msg::Start, msg::Alarm, msg::PeerDown, msg::Started, msg::Failed, msg::WarmedUp, msg::Heartbeat,
            msg::Stop, msg::ProcessStarted, msg::ProcessExited, msg::ProcessSample>;
using ProcessEdgeInbox =
    Accepts<msg::StartProcess, msg::KillProcess, msg::SampleProcess, msg::SignalProcess, msg::Exit>;
using ConsoleInbox = Accepts<msg::Alarm, msg::TakeSurvey, msg::Description, msg::Survey>;

// ---- In the front

using GatewayInbox =
    Accepts<msg::Alarm, msg::Submit, msg::Cancel, msg::Token, msg::Ended, msg::Gate, msg::Drain, msg::Probe,
            msg::FlushCache, msg::CacheFlushed, msg::TurnedAway, msg::Progress, msg::Pause, msg::GatewayLoad>;
using HttpEdgeInbox = Accepts<msg::Token, msg::Ended, msg::Gate, msg::Drain, msg::CacheFlushed, msg::Credit>;
using RouterInbox = GroupNews::And<msg::PeerDown, msg::Submit, msg::Cancel, msg::Ended, msg::GroupReport,
                                   msg::Lookup, msg::ManagerDown, msg::FlushCache, msg::CacheFlushed,
                                   msg::Settings, msg::Alarm, msg::Pause>;
using AdmissionInbox =
    Accepts<msg::Start, msg::Alarm, msg::Enqueue, msg::Withdraw, msg::Cleared, msg::GroupUp, msg::GroupDown,
            msg::GroupLeaving, msg::GroupLoad, msg::Settings, msg::TurnedAway, msg::PauseDecode>;
using RoomInbox = Accepts<msg::Alarm, msg::Submit, msg::Cancel, msg::Admitted, msg::Refused, msg::GroupDown,
                          msg::PagesReserved, msg::NoRoom, msg::PrefillStarted, msg::KvArrived,
                          msg::HandoffFailed, msg::Preempted, msg::Overflowed, msg::Token, msg::Asked,
                          msg::Found, msg::ManagerDown, msg::Pause>;

// ---- In the HiCache manager's process

using ManagerInbox = Accepts<msg::OpenPool, msg::GroupGone, msg::Drain, msg::Probe, msg::FlushCache,
                             msg::Lookup, msg::JoinPool, msg::FetchPages, msg::SavePages, msg::ReturnSlots,
                             msg::PagesRead, msg::PagesWritten, msg::PagesRemoved>;
using DiskInbox = Accepts<msg::ReadPages, msg::WritePages, msg::RemovePages>;

// ---- In a rank

using StepOrders =
    Accepts<msg::JoinGroup, msg::OpenSequence, msg::StartDecode, msg::RunStep, msg::CloseSequence>;
using Orders = StepOrders::And<msg::CopyPages>;
using Answers =
    Accepts<msg::KvExpected, msg::KvStored, msg::HandoffFailed, msg::SequenceClosed, msg::PagesCopied>;

using LeaderInbox = Answers::And<msg::StepDone, msg::PeerDown, msg::Attach, msg::ReservePages, msg::Prefill,
                                 msg::StartDecode, msg::Release, msg::FlushCache, msg::ManagerUp, msg::Slots,
                                 msg::Alarm, msg::PauseDecode, msg::Credit>;
using FollowerInbox =
    Orders::And<msg::KvExpected, msg::KvStored, msg::HandoffFailed, msg::SequenceClosed, msg::PagesCopied>;
using ExecutorInbox = Orders::And<msg::StepDone, msg::KvSent, msg::KvLanded, msg::KvCopied, msg::PagesCopied,
                                  msg::GroupDown, msg::Probe, msg::Heartbeat, msg::WarmUp, msg::WarmedUp>;
using DeviceInbox =
    Orders::And<msg::SendKv, msg::StoreKv, msg::DropKv, msg::ForgetPeers, msg::Probe, msg::WarmUp>;

}  // namespace baton::actors
