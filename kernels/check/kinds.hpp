// The kernel checks, by kind. Each function appends the checks that the scope needs.
#pragma once

#include "kernels/check/check.hpp"

namespace baton::kernels::check {

void add_row_checks(const KernelScope& scope, std::vector<KernelCheck>& checks);
void add_gemm_checks(const KernelScope& scope, const Device& device, std::vector<KernelCheck>& checks);
void add_gqa_checks(const KernelScope& scope, std::vector<KernelCheck>& checks);
void add_mla_checks(const KernelScope& scope, std::vector<KernelCheck>& checks);
void add_delta_net_checks(const KernelScope& scope, std::vector<KernelCheck>& checks);

}  // namespace baton::kernels::check
