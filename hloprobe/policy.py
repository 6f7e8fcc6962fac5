"""Every threshold that decides what is tried, timed or claimed, with its reason. Times are in seconds."""

# Verdicts

MIN_ROUNDS = 3  # Two rounds give an interval too wide to say anything.
MAX_ROUNDS = 30
# The interval is looked at after every round. At this level for each look, all the looks from
# MIN_ROUNDS to MAX_ROUNDS together cover the truth 95% of the time; the tests simulate that.
ALPHA_PER_LOOK = 0.006
# A spread estimated from fewer rounds than this is too rough to give up on.
FUTILITY_ROUNDS = 8
# At this spread between rounds, MAX_ROUNDS no longer show that a difference is within 5%.
NOISY_SPREAD = 0.09

# Races

# "36x [9.6, 135]" is no answer. A win is timed until its interval is within this factor of its figure.
WIN_PRECISION = 1.25
# With no --budget, "not faster" is settled at this many times --min-effect. Halving it takes four times the rounds.
BOUND_EFFECTS = 2
# With no --budget, rounds that cannot show a win stop after this long.
PATIENCE = 30.0
# One round can be off by a quarter, so a setting stays in a heat while it has this share of the leader's speed.
CLOSE_TO_LEADER = 0.75
# A winner's kernel times name the culprit, and one profile can hold a stall.
WINNER_PROFILES = 3

# Bounds

# Temporaries cost page faults and cache outside any changed kernel. Two programs are alike in memory within this
# factor, or within this many bytes, which a cache holds.
ALIKE_MEMORY, CACHED_BYTES = 1.25, 1 << 18
# A pass that takes this share of the baseline's compile may be worth disabling for that alone.
SLOW_PASS_SHARE = 0.25

# Rounds

# Each setting is called for about this long in a round. A shared process is quieter, and needs less.
SLICE, SHARED_SLICE = 0.2, 0.1
# A program far faster than the baseline is timed in bursts of this share of the baseline's call, up to this long.
BURST_SHARE, MAX_BURST = 0.4, 0.02
# A median needs three calls; past the most, a fresh process tells more than another call.
MIN_CALLS, MAX_CALLS = 3, 40
# Programs in one round, with the baseline. More would hold more memory, and put paired calls further apart.
MAX_PROCESSES, MAX_SHARING = 9, 16

# On a device the wall is only a check on its clock, and is timed in bursts that block once.
DEVICE_SLICE, QUEUED_BURST = 0.03, 0.01
# A call is bound by its launches when the device is busy for less than this share of it.
BUSY_SHARE = 0.5

# Memory

# An allocator that grows by doubling can hold twice what is in use.
MEMORY_MARGIN = 2
# From this size of inputs, only the processes that must be alive together are.
LARGE_INPUT_BYTES = 500_000_000
# What a process takes of a GPU before it runs anything: its context and the libraries' kernels.
DEVICE_CONTEXT_BYTES = 1 << 30

# Limits. An ablation can hang, and these let the rest go on.

BASELINE_LIMIT = 3600.0
COMPILE_LIMIT, COMPILE_LIMIT_FACTOR = 60.0, 20  # At least the first, and this many times the baseline's.
CALL_LIMIT, CALL_LIMIT_FACTOR = 5.0, 100
# What any compile may take, even past a budget. A slower one cannot win on compile time either.
FAIR_COMPILE, FAIR_COMPILE_FACTOR = 10.0, 3

# Budgets: the share of the time left that compiling may take, so that some is left to time what it made.

SWEEP_COMPILE_SHARE, SCREEN_COMPILE_SHARE = 0.5, 0.3

# Blame

# A culprit's excess is at least this share of the module's time.
CULPRIT_SHARE = 0.03
# With no sign of waste in the HLO the profile stands alone. It must then show this ratio, which is
# beyond a profile's noise, and this share of all that was lost.
CLEAR_RATIO, UNEXPLAINED_SHARE = 1.25, 0.25
# Those three are for kernel times that move by this much between profiles. Steadier ones, as on a GPU, get
# thresholds in proportion, down to this fraction: below that, a difference is not worth a reader's time.
NOISY_KERNEL_SPREAD, FINEST_FRACTION = 0.05, 0.2
# Where culprits explain less of a win than this, the answer says where the rest is.
EXPLAINED_SHARE = 0.8
# A kernel this short is mostly its launch, and this many of them are a cause.
TINY_KERNEL, MANY_LAUNCHES = 5e-6, 4
# Waste is named as the cause when it is this share of a kernel's arithmetic.
WASTE_SHARE = 0.3
# Recomputation that both sides have is a cause only where one has this many times the other's.
MORE_WASTE = 10

# Cuts

# A sweep tests waste by a cut when its kernels take this share of the time, and `fix` when they take this one.
SWEEP_SUSPECT_SHARE, FIX_SUSPECT_SHARE = 0.08, 0.02
# Each of these costs a compile.
MAX_SUSPECTS, MAX_CUTS_A_SUSPECT, MAX_LINES, MAX_EXPRESSIONS, MAX_ESTIMATED = 3, 4, 24, 3, 8
# A line is a candidate when the kernels that its values are fused into take this share of the time.
LINE_SHARE = 0.04
# Where no work is repeated, a cut can still gain by simpler kernels: by about this share of their time.
PLAIN_CUT_GAIN = 0.2
# A cut inside a library can explain a loss, but its patch seldom wins that back. Its promise counts this much.
UNREACHABLE_WEIGHT = 0.02
# Cuts that promise less than this share of the time go after every pass and flag, except the best two.
LIKELY_PROMISE = 0.02

# Fixes

# A further cut must be this much faster to be worth its trouble, times the speed-up to this power, since large ratios
# vary more between rounds. A flag and a pass reach further than a cut does, and count as this many.
WORTH, WORTH_POWER, FLAG_WIDTH, PASS_WIDTH = 1.03, 0.03, 1.5, 2.0
# The passes that a barrier needs count as less than a cut, which would need them too.
CONTROL_WIDTH = 0.5
# With no --budget, single candidates get this long, or this many of the baseline's compiles if that is longer.
FIX_SECONDS, FIX_COMPILES = 25.0, 6
# With one, they get this share of it. Combinations get this share of what the single candidates got.
FIX_SINGLES_SHARE, FIX_COMBINATIONS_SHARE = 0.4, 0.4
# No combination is begun in this last share of a budget, which measuring the patch needs.
FIX_PATCH_SHARE = 0.4
# Candidates are compiled and timed this many at a time, so that a search that is stopped has something to show.
FIX_BATCH = 8
# The field is halved after each of this many rounds, down to this many.
HALVINGS, FINALISTS = 3, 4
# Capturing a patched copy costs many rounds, so a slight leader first gets this many.
LEADER_ROUNDS = 7
# One that has under this share of the leader's gain, in logarithms, would add nothing to it that can be measured.
HELPER_SHARE = 0.15
# Two are combined only if the shares of the time that they save add up to less than this.
MAX_SAVED = 1.2
# A combination must beat its parts by this many standard errors.
CLEAR_ERRORS = 1.5
# A leader this fast is confirmed at once. Past the second, only the likeliest candidates are still tried.
EARLY_WIN, DECISIVE_WIN = 1.5, 3.0
MAX_FIX_STEPS, MAX_HELPERS, MAX_PATCHES = 3, 4, 3
# What a patch promises is timed until its interval is within this factor, or for this long.
PATCH_PRECISION, PATCH_PATIENCE = 1.15, 20.0
# Once a patch is measured, its setting gets up to this many rounds to prove a culprit. The gain does not wait on that.
PROOF_ROUNDS = 12

# Regions

# A model is screened on a region if it compiles for this long, and the region has at most this share of its ops.
REGION_COMPILE_SECONDS, REGION_SIZE = 4.0, 0.35
# The region must compile to kernels like those that take this share of the time, by having this share of their ops.
REGION_COVERS, SAME_KERNEL = 0.6, 0.6

# Searches

SEARCH_SECONDS = 240.0
# No new combination is tried after this share of the time, so that the best can be confirmed.
SEARCH_SHARE = 0.7
SEARCH_BATCH = 16

# Releases

# With no --budget, the passes and flags of the first slow release get this long.
UNDOING_SECONDS = 120.0

# Profiles

# Further traces only guard against a stall, so none is begun after this long.
PROFILE_SECONDS = 0.7
# A finding is shown from this share of what it costs.
FINDING_SHARE = 0.02
# So many kernels are held against the device's limits.
HOT_KERNELS = 12

# Numerics

# A sweep waits this long, and one compile, for the reference that says which side of a difference is right.
REFERENCE_SECONDS = 8.0
# With no --budget, the bisections get this long, and timing the remedies this long.
EXAMINE_SECONDS, REMEDY_SECONDS = 300.0, 8.0
# Barriers that are tried among the ops that go wrong.
MAX_RESTORING_CUTS = 4
# An error is far beyond rounding at this many times both the tolerance and what rounding is seen to do.
FAR_BEYOND_ROUNDING = 100.0
# Integers that come from floats, as an argmax does, flip at a tie. More of them than this share is no tie.
TIES = 0.01
# Outputs that rounding moves this far could hide a real fault.
CHAOTIC = 0.02
# They can also change how long a sampler's or a solver's loops run, so a smaller gain there may be luck.
BEYOND_LUCK = 2.0
# Without these a program overwrites values that it still needs, or drops a promise such as a sort's stability.
# Inputs that happen not to show it prove nothing.
NEEDED_FOR_CORRECTNESS = frozenset(
    {"copy-insertion", "stable-sort-expander", "comparison-expander", "flatten-call-graph", "layout-assignment"}
)

# Answers

# A speed-up that fresh rounds have not confirmed is named when it is this large, and this far beyond a confirmed one.
LARGE_GAIN = 1.25
# One compile's processor time varies by a third, and less than half a second is not worth a flag.
COMPILE_GAIN, COMPILE_GAIN_SECONDS = 2.0, 0.5
# Temporaries are counted exactly, but a smaller saving is not worth a flag.
MEMORY_GAIN, MEMORY_GAIN_BYTES = 1.5, 1 << 20
