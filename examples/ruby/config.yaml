runtimes:
  ruby:
    image: example/ruby
    file_name: main.rb
    extensions: [.rb]
    run: [ruby, "{file}"]
