package framework

import "jobwire.io/jobwire/internal/protocol"

// With one process in each pod, "accelerate launch" only passes PyTorch's variables on.
var accelerate = Framework{
	Name: "accelerate", Numbered: true, Resizes: true, Slotted: true, Torch: true, Defaults: waitForPeers, Env: torchEnv("accelerate"), Shared: torchShared, Launcher: protocol.Accelerate,
}
