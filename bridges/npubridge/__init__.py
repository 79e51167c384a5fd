"""Convert PaddlePaddle models to ONNX and split them into NPU and host subgraphs, without Paddle."""
