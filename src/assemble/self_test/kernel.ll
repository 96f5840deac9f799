define void @test() {
  ret void
}
