package protocol

// PeerProtocol numbers the messages between the pods of a restart group, on GroupPort and CheckpointPort.
// Raise it in any release that changes them. No code speaks an earlier one: the controller keeps them out of one attempt.
const PeerProtocol = 2

// PeerProtocol returns the number that the pod's agent speaks. Pods were given none while it was 1.
func (r *Restarts) PeerProtocol() int { return max(r.Protocol, 1) }
